#include <algorithm>

#include "graph/kind.hpp"
#include "lower/passes.hpp"

namespace cudag::detail {

void order_conditionals(const Program& program, Layout& layout) {
  if (program.symbols.slots.empty()) return;
  // Items count from 1 here. Those of a body are ordered with all others by the node that holds it.
  std::vector<std::uint32_t> last_in_scope(layout.scope_count);
  std::vector<std::uint32_t> last_ended(layout.items.size());
  Dag ordered;
  for (std::uint32_t i = 0; i < layout.items.size(); ++i) {
    const Layout::Item& item = layout.items[i];
    for (const Link link : layout.dag.preds(i)) {
      ordered.links.push_back(link);
      if (link.kind == EdgeKind::full) last_ended[i] = std::max(last_ended[i], last_ended[link.from]);
    }
    if (item.role == Layout::Role::idle_condition ||
        (item.role == Layout::Role::exec_node && info(program.nodes[item.subject].op.kind).conditional)) {
      if (last_ended[i] != last_in_scope[item.scope])
        ordered.links.push_back({last_in_scope[item.scope] - 1});
      last_ended[i] = last_in_scope[item.scope] = i + 1;
    }
    ordered.close_vertex();
  }
  layout.dag = std::move(ordered);
}

}  // namespace cudag::detail
