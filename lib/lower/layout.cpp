#include "lower/layout.hpp"

#include <algorithm>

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

  /// One item that follows all of `after`, or `none` if there is nothing to follow.
  std::uint32_t gather(std::span<const Link> after, std::uint32_t scope) {
    if (after.empty()) return none;
    return after.size() == 1 ? after[0].from : add({Role::join, none, scope}, after);
  }

  static Links only(std::uint32_t item) { return item == none ? Links{} : Links{{item}}; }

  /// Adds a body after item `entry`, which may be `none`, and gives the items that end it.
  Links add_body(const Body& body, std::uint32_t scope, std::uint32_t entry) {
    // The driver applies a default once a launch, which is too seldom inside a loop.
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

  /// Only an edge that passes over some depth can be implied by others. Chains and layers have none.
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

  /// Gives the item that ends the exec node.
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
    if (item.role == Role::idle_condition ||
        (item.role == Role::exec_node && info(program.nodes[item.subject].op.kind).conditional)) {
      if (last_ended[i] != last_in_scope[item.scope])
        ordered.links.push_back({last_in_scope[item.scope] - 1});
      last_ended[i] = last_in_scope[item.scope] = i + 1;
    }
    ordered.close_vertex();
  }
  layout.dag = std::move(ordered);
}

std::vector<std::pair<ExecNodeIndex, ExecNodeIndex>> add_programmatic_edges(
    Layout& layout, const std::function<bool(ExecNodeIndex)>& starts_early) {
  std::vector<std::uint32_t> ways_out(layout.items.size());
  for (const Link link : layout.dag.links) ++ways_out[link.from];
  std::vector<bool> eligible(layout.items.size());
  std::vector<std::pair<ExecNodeIndex, ExecNodeIndex>> pairs;
  for (std::uint32_t i = 0; i < layout.items.size(); ++i) {
    const Layout::Item& item = layout.items[i];
    eligible[i] = item.role == Role::exec_node && starts_early(item.subject);
    if (!eligible[i] || layout.dag.preds(i).size() != 1) continue;
    Link& link = layout.dag.links[layout.dag.offsets[i]];
    if (link.kind != EdgeKind::full || !eligible[link.from] || ways_out[link.from] != 1) continue;
    link.kind = EdgeKind::programmatic;
    pairs.emplace_back(layout.items[link.from].subject, item.subject);
  }
  return pairs;
}

}  // namespace cudag::detail
