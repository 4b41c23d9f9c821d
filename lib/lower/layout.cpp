#include "lower/layout.hpp"

#include <algorithm>
#include <map>

#include "graph/kind.hpp"

namespace cudag::detail {
namespace {

using Role = Layout::Role;
using Links = std::vector<Link>;

class LayoutBuilder {
 public:
  LayoutBuilder(const Program& program, ImpliedEdges implied) : program_{program}, implied_{implied} {
    layout_.items.reserve(program.nodes.size());
    layout_.dag.offsets.reserve(program.nodes.size() + 1);
    layout_.dag.links.reserve(program.bodies[0].dag.links.size());
  }

  Layout run() && {
    Links end = add_body(program_.bodies[0], 0, none);
    for (std::uint32_t slot = 0; slot < program_.symbols.slots.size(); ++slot) {
      const SymbolTable::Slot& symbol = program_.symbols.slots[slot];
      if (symbol.maker == none && !controls_a_node(symbol))
        end = only(add({Role::idle_condition, slot}, end));
    }
    return std::move(layout_);
  }

 private:
  [[nodiscard]] bool controls_a_node(const SymbolTable::Slot& symbol) const {
    return symbol.user != none && program_.nodes[symbol.user].lowered();
  }

  std::uint32_t add(Layout::Item item, std::span<const Link> after) {
    layout_.items.push_back(item);
    Links& links = layout_.dag.links;
    for (const Link link : after) links.push_back(link);
    // The driver pairs dependencies by position, so their order must not depend on edit history.
    if (!std::ranges::is_sorted(after)) std::sort(links.end() - std::ssize(after), links.end());
    layout_.dag.close_vertex();
    return static_cast<std::uint32_t>(layout_.items.size() - 1);
  }

  /// Returns a single item that completes after all of `after`, adding a join if needed, or `none` if `after`
  /// is empty.
  std::uint32_t gather(std::span<const Link> after, std::uint32_t scope) {
    if (after.empty()) return none;
    return after.size() == 1 ? after[0].from : add({Role::join, none, scope}, after);
  }

  static Links only(std::uint32_t item) { return item == none ? Links{} : Links{{item}}; }

  /// Adds a body after item `entry`, which may be `none`, and gives the items that end it.
  Links add_body(const Body& body, std::uint32_t scope, std::uint32_t entry) {
    // The driver resets a condition only once per launch, but a loop body needs a reset in each pass.
    for (std::uint32_t i = 0; body.repeated && i < body.condition_count; ++i) {
      if (controls_a_node(program_.symbols.slots[body.first_symbol + i])) {
        entry = add({Role::reset_condition, body.first_symbol + i, scope}, only(entry));
      }
    }
    std::optional<Dag> reduced;
    if (implied_ == ImpliedEdges::drop && skips_a_level(body.dag)) reduced = without_implied_edges(body.dag);
    const Dag& dag = reduced ? *reduced : body.dag;

    std::vector<std::uint32_t> exits(dag.size());
    std::vector<bool> followed(dag.size());
    Links after;
    for (const std::uint32_t position : dag.order) {
      after.clear();
      for (const Link link : dag.preds(position)) {
        after.push_back({exits[link.from], link.kind});
        if (link.kind == EdgeKind::full) followed[link.from] = true;
      }
      if (after.empty() && entry != none) after.push_back({entry});
      exits[position] = add_exec_node(body.first + position, scope, after);
    }
    after.clear();
    for (std::uint32_t position = 0; position < dag.size(); ++position) {
      if (!followed[position]) after.push_back({exits[position]});
    }
    return after;
  }

  /// Whether some node has predecessors at different depths. Only then can an edge be implied by others, so
  /// chains and layered graphs need no search.
  static bool skips_a_level(const Dag& dag) {
    std::vector<std::uint32_t> depths(dag.size());
    for (const std::uint32_t vertex : dag.order) {
      for (const Link link : dag.preds(vertex)) {
        const std::uint32_t before = std::exchange(depths[vertex], depths[link.from] + 1);
        if (before != 0 && before != depths[vertex]) return true;
      }
    }
    return false;
  }

  /// Adds the items for an exec node, and returns the item that ends the node.
  std::uint32_t add_exec_node(ExecNodeIndex index, std::uint32_t scope, std::span<const Link> after) {
    const ExecNode& exec_node = program_.nodes[index];
    const KindInfo& kind = info(exec_node.op.kind);
    if (kind.conditional) return add_conditional(index, scope, after);
    if (exec_node.body_count > 0) {
      const Body& body = program_.bodies[exec_node.first_body];
      if (body.dag.size() > 0) return gather(add_body(body, scope, gather(after, scope)), scope);
    }
    const bool hoisted = kind.toggle == Toggle::never && scope != 0;
    const bool runs =
        exec_node.lowered() && !hoisted && exec_node.body_count == 0 && exec_node.op.kind != NodeKind::empty;
    return add({runs ? Role::exec_node : Role::join, hoisted ? none : index, scope}, after);
  }

  std::uint32_t add_conditional(ExecNodeIndex index, std::uint32_t scope, std::span<const Link> after) {
    const ExecNode& exec_node = program_.nodes[index];
    Links before{after.begin(), after.end()};
    if (scope == 0) hoist(index, NodeKind::alloc, before);
    const std::uint32_t first_scope = layout_.scope_count;
    Links end =
        only(add({exec_node.lowered() ? Role::exec_node : Role::join, index, scope, first_scope}, before));
    if (exec_node.lowered()) {
      layout_.scope_count += exec_node.body_count;
      for (std::uint32_t arm = 0; arm < exec_node.body_count; ++arm) {
        add_body(program_.bodies[exec_node.first_body + arm], first_scope + arm, none);
      }
    }
    if (scope == 0) hoist(index, NodeKind::free, end);
    return end[0].from;
  }

  /// Adds the exec nodes of one kind inside `conditional` to the top graph, in a chain after `after`.
  void hoist(ExecNodeIndex conditional, NodeKind kind, Links& after) {
    program_.for_each_within(conditional, [&](ExecNodeIndex inner) {
      if (program_.nodes[inner].op.kind == kind) after = only(add({Role::exec_node, inner}, after));
    });
  }

  const Program& program_;
  ImpliedEdges implied_;
  Layout layout_;
};

}  // namespace

Layout lay_out(const Program& program, ImpliedEdges implied) { return LayoutBuilder{program, implied}.run(); }

std::vector<bool> ordered_with_all(const Layout& layout) {
  // An item follows all earlier ones of its scope if each of those has a successor no later than itself, and
  // likewise in the other direction.
  const auto count = static_cast<std::uint32_t>(layout.items.size());
  std::vector<std::uint32_t> first_successor(count, none);
  std::vector<bool> ordered(count);
  std::vector<std::int64_t> earliest_link(layout.scope_count, INT64_MAX);
  for (std::uint32_t i = count; i-- > 0;) {
    std::int64_t last_predecessor = -1;
    for (const Link link : layout.dag.preds(i)) {
      if (link.kind != EdgeKind::full) continue;
      first_successor[link.from] = i;
      last_predecessor = std::max<std::int64_t>(last_predecessor, link.from);
    }
    std::int64_t& earliest = earliest_link[layout.items[i].scope];
    ordered[i] = earliest >= i;
    earliest = std::min(earliest, last_predecessor);
  }
  std::vector<std::uint32_t> latest_link(layout.scope_count);
  // The arms of a conditional have the scopes from its `first_scope` up to that of the next conditional.
  std::map<std::uint32_t, bool> ordered_from_scope{{0, true}};
  for (std::uint32_t i = 0; i < count; ++i) {
    const Layout::Item& item = layout.items[i];
    ordered[i] = ordered[i] && latest_link[item.scope] <= i &&
                 std::prev(ordered_from_scope.upper_bound(item.scope))->second;
    latest_link[item.scope] = std::max(latest_link[item.scope], first_successor[i]);
    if (item.first_scope != 0) ordered_from_scope[item.first_scope] = ordered[i];
  }
  return ordered;
}

}  // namespace cudag::detail
