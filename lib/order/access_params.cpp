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
    for (const User user : watched_.at(&watch.param()).users) slots.push_back(user.slot);
  });
}

void AccessParams::assign(std::uint32_t slot, const List& params) {
  if (slot >= by_slot_.size()) {
    if (params.empty()) return;
    by_slot_.resize(std::size_t{slot} + 1);
  }
  auto& own = by_slot_[slot];
  if (std::ranges::equal(own, params, {}, &Use::param, &ResourcePtr::get)) return;
  // `remove_user` may renumber a later use of this slot, so each use is read only in its turn.
  for (const Use& use : own) remove_user(use);
  const auto earlier = std::exchange(own, {});
  own.reserve(params.size());
  for (const ResourcePtr& param : params) {
    std::vector<User>& users = watched_.try_emplace(param.get(), param, inbox_).first->second.users;
    users.push_back({slot, static_cast<std::uint32_t>(own.size())});
    own.push_back({param.get(), static_cast<std::uint32_t>(users.size() - 1)});
  }
  for (const Use& use : earlier) {
    const auto found = watched_.find(use.param);
    if (found != watched_.end() && found->second.users.empty()) watched_.erase(found);
  }
}

void AccessParams::remove_user(Use use) {
  std::vector<User>& users = watched_.at(use.param).users;
  const User moved = users[use.user] = users.back();
  by_slot_[moved.slot][moved.use].user = use.user;
  users.pop_back();
}

void AccessParams::clear() noexcept {
  inbox_.clear();
  by_slot_.clear();
  watched_.clear();
}

}  // namespace cudag::detail
