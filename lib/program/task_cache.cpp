#include "program/task_cache.hpp"

#include <algorithm>

#include "graph/symbols.hpp"
#include "program/op_hash.hpp"

namespace cudag::detail {
namespace {

/// Calls `identity` with each resource that must be the same object in an equal task, and `object` with each
/// that must only compare equal.
template <class Identity, class Equal>
void for_each_part(const Op& task, const Identity& identity, const Equal& object) {
  identity(task.subject);
  for_each_binding(task, [&](const Binding& binding) {
    if (binding.form == Binding::Form::object) return object(binding.source);
    if (binding.source->sort() != Resource::Sort::param) return identity(binding.source);
    if (const auto& memory = as<ParamState>(binding.source).value()->slice.memory) identity(memory);
  });
}

bool has_allocations(const Graph& graph) {
  bool found = false;
  graph.for_each_node([&](std::uint32_t, const NodeRecord& record) {
    found = found || record.op.kind == NodeKind::alloc ||
            std::ranges::any_of(record.bodies(), [](const GraphPtr& body) { return has_allocations(*body); });
  });
  return found;
}

}  // namespace

bool has_comparable_arguments(const Op& task) {
  bool comparable = true;
  for_each_binding(task, [&](const Binding& binding) {
    comparable =
        comparable && (binding.form != Binding::Form::object || binding.source->same_as(*binding.source));
  });
  return comparable;
}

bool TaskCache::is_of(const Entry& entry, const Work& task, int device) {
  bool same = entry.device == device &&
              std::ranges::equal(entry.fields, std::span{task.fields, task.op->fields.size()});
  auto identity = entry.identities.begin();
  auto object = entry.objects.begin();
  for_each_part(
      *task.op,
      [&](const auto& part) {
        same = same && identity != entry.identities.end() && *identity++ == part.get();
      },
      [&](const ResourcePtr& part) {
        same = same && object != entry.objects.end();
        if (!same) return;
        const auto& [immortal_one, weak] = *object++;
        const ResourcePtr held = immortal_one != nullptr ? immortal(*immortal_one) : weak.lock();
        same = held && held->same_as(*part);
      });
  return same && identity == entry.identities.end() && object == entry.objects.end() &&
         std::ranges::none_of(entry.mortal, [](const auto& weak) { return weak.expired(); });
}

TaskCache::Capture TaskCache::of(const Op& task, int device, Backend& backend) {
  Bytes scratch;
  const Work work = resolve(task, DistinctBuffers{task, WithoutExec{}}, scratch);
  const std::uint64_t hash = hash_of_task(task.subject.get(), work);
  for (auto [found, end] = by_hash_.equal_range(hash); found != end; ++found) {
    if (!is_of(*found->second, work, device)) continue;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->capture;
  }

  std::list<Entry> added(1);
  Entry& entry = added.front();
  entry.hash = hash;
  entry.device = device;
  entry.fields.assign(work.fields, work.fields + task.fields.size());
  for_each_part(
      task,
      [&](const ResourcePtr& part) {
        entry.identities.push_back(part.get());
        if (part->sort() == Resource::Sort::memory) {
          entry.mortal.push_back(as<Memory>(part).weak_from_this());
        } else if (part.use_count() > 0) {
          entry.mortal.push_back(part);
        }
      },
      [&](const ResourcePtr& part) {
        has_objects_ = has_objects_ || part.use_count() > 0;
        entry.objects.emplace_back(part.use_count() == 0 ? part.get() : nullptr, part);
      });
  const GraphPtr captured = backend.capture(task, device);
  ++made_;
  Capture capture = entry.capture = {captured, topology_hash(*captured), has_allocations(*captured)};
  if (!has_comparable_arguments(task)) return capture;
  by_hash_.emplace(hash, added.begin());
  entries_.splice(entries_.begin(), added);
  while (entries_.size() > room_) forget(std::prev(entries_.end()));
  return capture;
}

void TaskCache::forget_expired() noexcept {
  if (!has_objects_) return;
  const auto is_gone = [](const auto& object) { return object.first == nullptr && object.second.expired(); };
  for (auto next = entries_.begin(); next != entries_.end();) {
    if (const auto entry = next++; std::ranges::any_of(entry->objects, is_gone)) forget(entry);
  }
}

void TaskCache::forget(Position entry) noexcept {
  const auto [first, end] = by_hash_.equal_range(entry->hash);
  by_hash_.erase(std::find_if(first, end, [entry](const auto& found) { return found.second == entry; }));
  entries_.erase(entry);
}

}  // namespace cudag::detail
