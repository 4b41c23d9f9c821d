#include <algorithm>

#include "lower/passes.hpp"

namespace cudag::detail {

void choose_transfer_kernels(const Program& program, Layout& layout, LoweringFacts& facts) {
  std::vector<std::pair<std::uint32_t, KernelGain>> transfers;
  for (std::uint32_t i = 0; i < layout.items.size(); ++i) {
    const Layout::Item& item = layout.items[i];
    if (runs(item, NodeKind::fill, program) || runs(item, NodeKind::copy, program))
      transfers.emplace_back(i, facts.gain_as_kernel(item.subject));
  }
  if (transfers.empty()) return;

  const auto some_kernel = [&](const auto& wanted) {
    return std::ranges::any_of(layout.items, [&](const Layout::Item& item) {
      return runs(item, NodeKind::kernel, program) && wanted(item.subject);
    });
  };
  // A graph of copies alone is likely to run beside the kernels of another stream.
  const bool has_kernels = some_kernel([](ExecNodeIndex) { return true; });
  const bool has_early_starts =
      some_kernel([&](ExecNodeIndex node) { return facts.early_start(node) > EarlyStart::as_predecessor; });
  const bool may_be_full = some_kernel([&](ExecNodeIndex node) { return facts.may_fill_device(node); });
  const std::vector<bool> ordered = may_be_full ? ordered_with_all(layout) : std::vector<bool>{};

  for (const auto& [i, gain] : transfers) {
    if (gain == KernelGain::always || (gain == KernelGain::with_early_starts && has_early_starts) ||
        (gain == KernelGain::with_room_to_run && has_kernels && (!may_be_full || ordered[i])))
      layout.items[i].form = Layout::Form::transfer_kernel;
  }
}

}  // namespace cudag::detail
