#include "program/param_table.hpp"

#include <algorithm>

namespace cudag::detail {
namespace {

/// Whether the program lets go of a buffer when it takes the new value. Another slice of it keeps it alive.
bool gives_up_memory(const ParamUse& use) noexcept {
  const auto& memory = use.seen->slice.memory;
  return memory && (use.bindings == 0 || memory != use.param().value()->slice.memory);
}

}  // namespace

ParamUse* ParamTable::find(const Resource& param) noexcept {
  const auto found = uses_.find(&param);
  return found == uses_.end() ? nullptr : &found->second;
}

void ParamTable::expect(ExecNodeIndex index, const Op& op) {
  for_each_source(op, Resource::Sort::param, [&](const ResourcePtr& param) {
    if (maybe_idle_.capacity() <= uses_.size()) maybe_idle_.reserve(2 * uses_.size() + 1);
    const auto [entry, added] = uses_.try_emplace(param.get(), param, inbox_);
    ParamUse& use = entry->second;
    if (added) mark_idle(use);
    if (use.users.size() == use.users.capacity()) {
      std::ranges::sort(use.users);
      use.users.erase(std::ranges::unique(use.users).begin(), use.users.end());
      use.users.reserve(2 * use.users.size());
    }
    use.tidy = false;
    use.users.push_back(index);
  });
}

void ParamTable::mark_idle(ParamUse& use) noexcept {
  if (!std::exchange(use.maybe_idle, true)) maybe_idle_.push_back(&use.param());
}

void ParamTable::add(const Op& op) noexcept {
  for_each_source(op, Resource::Sort::param, [&](const ResourcePtr& param) { ++find(*param)->bindings; });
}

void ParamTable::remove(const Op& op) noexcept {
  for_each_source(op, Resource::Sort::param, [&](const ResourcePtr& param) {
    ParamUse& use = *find(*param);
    use.tidy = false;
    if (--use.bindings == 0) mark_idle(use);
  });
}

std::size_t ParamTable::displaced_bound(std::size_t removed_bindings) const noexcept {
  std::size_t bound = removed_bindings;
  for_each_set([&](const ParamUse& use) { bound += gives_up_memory(use) ? 1 : 0; });
  return bound;
}

void ParamTable::accept(std::vector<ResourcePtr>* displaced) noexcept {
  const auto displace = [&](ParamUse& use) {
    if (gives_up_memory(use)) displaced->push_back(use.seen->slice.memory);
  };
  for (const Resource* param : maybe_idle_) {
    ParamUse& use = *find(*param);
    if (use.bindings == 0 && use.ran && !use.posted()) displace(use);
  }
  for_each_set([&](ParamUse& use) {
    displace(use);
    use.seen = use.param().value();
  });
  inbox_.clear();
  for (const Resource* param : maybe_idle_) find(*param)->ran = true;
  abandon();
}

void ParamTable::take_values(const ParamTable& other) noexcept {
  for (const auto& [param, theirs] : other.uses_) {
    ParamUse* use = find(*param);
    if (use == nullptr || use->seen == theirs.seen) continue;
    use->seen = theirs.seen;
    inbox_.post(*use);
  }
}

void ParamTable::abandon() noexcept {
  std::erase_if(maybe_idle_, [this](const Resource* param) {
    ParamUse& use = *find(*param);
    if (use.bindings == 0 && use.posted()) return false;
    use.maybe_idle = false;
    if (use.bindings == 0) uses_.erase(param);
    return true;
  });
}

void ParamTable::clear(std::vector<ResourcePtr>& displaced) noexcept {
  for (auto& [param, use] : uses_) displaced.push_back(use.seen->slice.memory);
  inbox_.clear();
  maybe_idle_.clear();
  uses_.clear();
}

}  // namespace cudag::detail
