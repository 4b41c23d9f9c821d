#include "order/access_params.hpp"

#include "graph/kind.hpp"
#include "graph/views.hpp"

namespace cudag::detail {

void AccessParams::append(const Op& op, List& params) {
  for (const Binding& binding : op.bindings) {
    const Resource::Sort sort = binding.source->sort();
    if (sort == Resource::Sort::param) {
      // A value is the address of an operand only where the operand itself is a `Param` of a pointer.
      if (binding.form != Binding::Form::value || binding.argument < info(op.kind).operands)
        params.push_back(binding.source);
    } else if (sort != Resource::Sort::pack) {
      continue;
    } else if (const Op& call = as<PackSource>(binding.source).call;
               view_of(binding) != nullptr || binding.argument < info(op.kind).operands) {
      for_each_source(call, Resource::Sort::param,
                      [&](const ResourcePtr& param) { params.push_back(param); });
    } else {
      append(call, params);
    }
  }
}

void AccessParams::append_watched(List& params) const {
  for (const auto& [address, watched] : watched_) params.push_back(watched.param);
}

void AccessParams::append_users_of_set(std::vector<std::uint32_t>& slots) const {
  inbox_.for_each([&](const ParamWatch& watch) {
    std::ranges::copy(watched_.at(&watch.param()).users, std::back_inserter(slots));
  });
}

void AccessParams::assign(std::uint32_t slot, const List& params) {
  if (slot >= by_slot_.size()) {
    if (params.empty()) return;
    by_slot_.resize(std::size_t{slot} + 1);
  }
  auto& own = by_slot_[slot];
  if (std::ranges::equal(own, params, {}, {}, &ResourcePtr::get)) return;
  const auto earlier = std::exchange(own, {});
  for (const ResourcePtr& param : params) {
    watched_.try_emplace(param.get(), param, inbox_).first->second.users.push_back(slot);
    own.push_back(param.get());
  }
  for (const Resource* param : earlier) {
    std::vector<std::uint32_t>& users = watched_.at(param).users;
    *std::ranges::find(users, slot) = users.back();
    users.pop_back();
    if (users.empty()) watched_.erase(param);
  }
}

void AccessParams::clear() noexcept {
  inbox_.clear();
  by_slot_.clear();
  watched_.clear();
}

}  // namespace cudag::detail
