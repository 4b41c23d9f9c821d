#include "program/task_cache.hpp"

#include <algorithm>

#include "graph/symbols.hpp"
#include "program/op_hash.hpp"

namespace cudag::detail {
namespace {

/// Calls `identity` with each resource that must be the same object in an equal task, and `object` with each
/// that must only compare equal. Buffers count only `with_buffers`. A lent capture does not need that, since
/// its program keeps its buffers alive, so that their addresses in the fields identify them.
template <class Identity, class Equal>
void for_each_part(const Op& task, bool with_buffers, const Identity& identity, const Equal& object) {
  object(task.subject);
  for_each_binding(task, [&](const Binding& binding) {
    if (binding.form == Binding::Form::object) return object(binding.source);
    const Resource::Sort sort = binding.source->sort();
    if (sort == Resource::Sort::allocation || sort == Resource::Sort::condition)
      return identity(binding.source);
    if (!with_buffers) return;
    if (sort != Resource::Sort::param) return identity(binding.source);
    if (const auto& memory = as<ParamState>(binding.source).value()->slice.memory) identity(memory);
  });
}

Work task_with_values(const Op& task, const Environment& params, Bytes& scratch) {
  return resolve(task, DistinctBuffers{task, params}, scratch);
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

TaskCache::Entry TaskCache::entry_for(const Work& task, int device, Origin origin) {
  Entry entry{origin, hash_of_task(task), device, {task.fields, task.fields + task.op->fields.size()}};
  for_each_part(
      *task.op, origin == Origin::remembered,
      [&](const ResourcePtr& part) {
        entry.identities.push_back(part.get());
        if (part->sort() == Resource::Sort::memory) {
          entry.mortal.push_back(as<Memory>(part).weak_from_this());
        } else if (part.use_count() > 0) {
          entry.mortal.push_back(part);
        }
      },
      [&](const ResourcePtr& part) {
        entry.objects.emplace_back(part.use_count() == 0 ? part.get() : nullptr, part);
      });
  return entry;
}

bool TaskCache::is_of(const Entry& entry, const Work& task, int device) {
  bool same = entry.device == device &&
              std::ranges::equal(entry.fields, std::span{task.fields, task.op->fields.size()});
  auto identity = entry.identities.begin();
  auto object = entry.objects.begin();
  for_each_part(
      *task.op, entry.origin == Origin::remembered,
      [&](const auto& part) {
        same = same && identity != entry.identities.end() && *identity++ == part.get();
      },
      [&](const ResourcePtr& part) {
        same = same && object != entry.objects.end();
        if (!same) return;
        const auto& [immortal_one, weak] = *object++;
        const ResourcePtr held = immortal_one != nullptr ? immortal(*immortal_one) : weak.lock();
        same = held && (held == part || held->same_as(*part));
      });
  return same && identity == entry.identities.end() && object == entry.objects.end() &&
         std::ranges::none_of(entry.mortal, [](const auto& weak) { return weak.expired(); });
}

std::optional<TaskCache::Position> TaskCache::find(const Work& task, int device, Origin origin) const {
  for (auto [found, end] = by_hash_.equal_range(hash_of_task(task)); found != end; ++found) {
    if (found->second->origin == origin && is_of(*found->second, task, device)) return found->second;
  }
  return std::nullopt;
}

void TaskCache::add(Entry entry) {
  std::list<Entry> added;
  const Entry& kept = added.emplace_back(std::move(entry));
  by_hash_.emplace(kept.hash, added.begin());
  std::list<Entry>& list = entries(kept.origin);
  list.splice(list.begin(), added);
}

void TaskCache::forget(Position entry) noexcept {
  const auto [first, end] = by_hash_.equal_range(entry->hash);
  by_hash_.erase(std::find_if(first, end, [entry](const auto& found) { return &*found.second == &*entry; }));
  entries(entry->origin).erase(entry);
}

TaskCache::Capture TaskCache::of(const Op& task, int device, Backend& backend) {
  Bytes scratch;
  const Work work = task_with_values(task, WithoutExec{}, scratch);
  if (const std::optional<Position> found = find(work, device, Origin::remembered)) {
    remembered_.splice(remembered_.begin(), remembered_, *found);
    return (*found)->capture;
  }

  Entry entry = entry_for(work, device, Origin::remembered);
  const GraphPtr captured = backend.capture(task, device);
  ++made_;
  Capture capture = entry.capture = {captured, topology_hash(*captured), has_allocations(*captured)};
  if (!has_comparable_arguments(task)) return capture;
  has_objects_ =
      has_objects_ || std::ranges::any_of(std::span{entry.objects}.subspan(1),
                                          [](const auto& object) { return object.first == nullptr; });
  add(std::move(entry));
  while (remembered_.size() > room_) forget(std::prev(remembered_.end()));
  return capture;
}

void TaskCache::lend(const Program& program) {
  Bytes scratch;
  for (const Body& body : program.bodies) {
    if (!body.source.captured) continue;
    const ExecNode& owner = program.nodes[body.owner];
    if (owner.op.kind != NodeKind::task || program.stale(owner)) continue;
    Entry entry = entry_for(task_with_values(owner.op, program, scratch), owner.device, Origin::lent);
    entry.capture.work = body.source.captured;
    add(std::move(entry));
  }
}

GraphPtr TaskCache::claim(const Op& task, int device) {
  Bytes scratch;
  const std::optional<Position> found =
      find(task_with_values(task, WithoutExec{}, scratch), device, Origin::lent);
  if (!found) return nullptr;
  GraphPtr work = std::move((*found)->capture.work);
  forget(*found);
  return work;
}

void TaskCache::drop_lent() noexcept {
  while (!lent_.empty()) forget(lent_.begin());
}

void TaskCache::forget_expired() noexcept {
  if (!has_objects_) return;
  const auto is_gone = [](const auto& object) { return object.first == nullptr && object.second.expired(); };
  for (auto next = remembered_.begin(); next != remembered_.end();) {
    if (const auto entry = next++; std::ranges::any_of(entry->objects, is_gone)) forget(entry);
  }
}

}  // namespace cudag::detail
