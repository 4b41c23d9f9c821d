#include "program/param_users.hpp"

#include <algorithm>

#include "kernels/routine.hpp"
#include "support/thresholds.hpp"

namespace cudag::detail {
namespace {

enum class Reliance : unsigned char { none, direct, indirect };

/// Returns `Reliance::direct` if `op` takes the `Param` only as whole arguments of a kernel.
Reliance use_of(const Op& op, const Resource& param) {
  std::size_t all = 0;
  for_each_source(op, Resource::Sort::param,
                  [&](const ResourcePtr& source) { all += source.get() == &param ? 1 : 0; });
  const auto whole = std::ranges::count_if(op.bindings, [&](const Binding& binding) {
    return binding.source.get() == &param && binding.offset == 0 &&
           (binding.form == Binding::Form::value || binding.form == Binding::Form::pointer);
  });
  if (all == 0) return Reliance::none;
  return op.kind == NodeKind::kernel && std::cmp_equal(whole, all) ? Reliance::direct : Reliance::indirect;
}

/// Whether a new value or address of `param` is sure to change an argument, and can change no more than that
/// and the length of a grid.
bool follows(const Op& op, const Resource& param) {
  const auto takes_it = [&](const Binding& binding) {
    return binding.source.get() == &param && binding.symbolic() && !is_config(binding);
  };
  const auto is_any_config = [](const Binding& binding) {
    return is_config(binding) && !is_reading(binding);
  };
  return op.kind == NodeKind::kernel && std::ranges::any_of(op.bindings, takes_it) &&
         std::ranges::none_of(op.bindings, is_any_config);
}

bool has_fixed_size(const Op& kernel) {
  return std::ranges::none_of(kernel.bindings, [&](const Binding& binding) {
    return binding.symbolic() && gives_size(kernel, binding);
  });
}

}  // namespace

bool gives_size(const Op& kernel, const Binding& binding) noexcept {
  return is_config(binding) || (binding.argument == 0 && as<KernelRoutine>(kernel.subject).is_for_each());
}

bool suits_all_users(const ParamUse& use, const ParamValue& value) noexcept {
  if (value.slice.bytes < use.bytes_needed) return false;
  if (use.address_mask == 0) return true;
  const auto address = value.bytes.empty() ? reinterpret_cast<std::uintptr_t>(value.slice.data)
                                           : load<std::uintptr_t>(value.bytes.data());
  return (address & use.address_mask) == 0;
}

void sort_users(ParamUse& use, const Program& program, const Instance& instance) {
  std::vector<ExecNodeIndex>& users = use.users;
  const auto how = [&](ExecNodeIndex index) { return use_of(program.nodes[index].op, use.param()); };
  std::ranges::sort(users);
  users.erase(std::ranges::unique(users).begin(), users.end());
  std::erase_if(users, [&](ExecNodeIndex index) { return how(index) == Reliance::none; });
  const auto rest = std::ranges::stable_partition(users, [&](ExecNodeIndex index) {
    return instance.broadcasts_to(index) && how(index) == Reliance::direct;
  });
  use.broadcast_users = users.size() - rest.size();
  if (use.broadcast_users < threshold::fewest_for_broadcast) use.broadcast_users = 0;
  const auto others = std::ranges::stable_partition(
      std::span{users}.subspan(use.broadcast_users),
      [&](ExecNodeIndex index) { return follows(program.nodes[index].op, use.param()); });
  const std::span following =
      std::span{users}.subspan(use.broadcast_users, users.size() - use.broadcast_users - others.size());
  use.grid_users = std::ranges::stable_partition(following, [&](ExecNodeIndex index) {
                     return has_fixed_size(program.nodes[index].op);
                   }).size();
  use.argument_users = following.size() - use.grid_users;
  use.bytes_needed = 0;
  for (const ExecNodeIndex index : std::span{users}.first(use.broadcast_users)) {
    for (const Binding& binding : program.nodes[index].op.bindings) {
      if (binding.source.get() == &use.param() && binding.bytes != Binding::whole)
        use.bytes_needed = std::max(use.bytes_needed, binding.bytes);
    }
  }
  use.address_mask = 0;
  for (const ExecNodeIndex index : users) {
    for (const Binding& binding : program.nodes[index].op.bindings) {
      if (binding.source.get() != &use.param() || binding.alignment() == 0) continue;
      // A mask cannot ask for an address that only the offset makes aligned.
      use.address_mask |= binding.offset % binding.alignment() == 0 ? binding.alignment() - 1U : UINTPTR_MAX;
    }
  }
  use.targets.reset();
  use.tidy = true;
}

}  // namespace cudag::detail
