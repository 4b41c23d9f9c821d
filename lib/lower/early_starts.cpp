#include "lower/passes.hpp"

namespace cudag::detail {

void start_kernels_early(const Program& program, Layout& layout, LoweringFacts& facts) {
  const auto is_transfer = [](const Layout::Item& item) {
    return item.form == Layout::Form::transfer_kernel;
  };
  std::vector<EarlyStart> starts(layout.items.size(), EarlyStart::never);
  bool any = false;
  bool constants = false;
  for (std::uint32_t i = 0; i < layout.items.size(); ++i) {
    const Layout::Item& item = layout.items[i];
    if (is_transfer(item) && facts.transfer_kernels_can_wait()) starts[i] = EarlyStart::after_any_kernel;
    if (runs(item, NodeKind::kernel, program)) starts[i] = facts.early_start(item.subject);
    if (starts[i] <= EarlyStart::as_predecessor) continue;
    any = true;
    constants = constants || (!is_transfer(item) && facts.may_read_constants(item.subject));
  }
  if (!any) return;

  // A kernel that starts early can read the old value of a `__constant__`, also after it has waited.
  const auto takes_part = [&](std::uint32_t i) {
    const Layout::Item& item = layout.items[i];
    return starts[i] != EarlyStart::never &&
           (!constants || is_transfer(item) || !facts.may_write_constants(item.subject));
  };
  std::vector<std::uint32_t> ways_out(layout.items.size());
  for (const Link link : layout.dag.links) ++ways_out[link.from];
  for (std::uint32_t i = 0; i < layout.items.size(); ++i) {
    if (starts[i] <= EarlyStart::as_predecessor || layout.dag.preds(i).size() != 1) continue;
    Link& link = layout.dag.links[layout.dag.offsets[i]];
    if (link.kind != EdgeKind::full || ways_out[link.from] != 1 || !takes_part(link.from) || !takes_part(i))
      continue;
    Layout::Item& first = layout.items[link.from];
    Layout::Item& second = layout.items[i];
    const bool is_own = is_transfer(first) || facts.has_own_trigger(first.subject);
    if (starts[i] == EarlyStart::after_own_kernels && !is_own) continue;

    link.kind = EdgeKind::programmatic;
    second.starts_early = true;
    first.near_constants = second.near_constants = constants;
    first.holds_back = is_own && !is_transfer(second) && facts.crowds_device(second.subject);
  }
}

}  // namespace cudag::detail
