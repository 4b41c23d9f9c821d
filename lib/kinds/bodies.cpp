#include "graph/used_conditions.hpp"
#include "kinds/comparison.hpp"

// The kinds that hold graphs: children, loops and branches.

namespace cudag {
namespace detail {
namespace {

void compare_condition(FieldComparison& fields) { fields.subject("condition"); }

constexpr KindInfo conditional_kind(std::string_view name) {
  return {.name = name,
          .toggle = Toggle::rebuild,
          .conditional = true,
          .check = always_valid,
          .obstacle = no_obstacle,
          .compare = compare_condition,
          .hides_accesses = hides_nothing,
          .caption = plain_caption};
}

}  // namespace

constinit const KindInfo if_kind = conditional_kind("if");
constinit const KindInfo while_kind = conditional_kind("while");
constinit const KindInfo switch_kind = conditional_kind("switch");
constinit const KindInfo child_kind = workless_kind("child");

}  // namespace detail

using detail::ConditionSymbol;

namespace {

void check_size(const Graph& graph, std::size_t nodes_added) {
  const std::size_t size = graph.root().total_size();
  if (nodes_added > max_embedded_nodes || size + nodes_added > max_embedded_nodes) {
    fail(Errc::unsupported, "adding ", nodes_added, " nodes to ", size, " would pass the limit of ",
         max_embedded_nodes, " for a graph and its bodies");
  }
}

void check_free_to_control(const Graph& graph, const detail::ResourcePtr& symbol) {
  const auto& condition = detail::as<ConditionSymbol>(symbol);
  const Graph* maker = &graph;
  while (maker != nullptr && maker->id() != condition.maker) maker = maker->parent();
  if (maker == nullptr) {
    fail(Errc::foreign_node,
         "the condition was made by another graph: make it in this one, or in one around it");
  }
  if (const GraphPtr holder = detail::controlled_graph(symbol)) {
    fail(Errc::bad_argument, "the condition already controls ", holder->label(condition.controlled.id.slot),
         ", and serves one node only: make another");
  }
}

template <class N>
N add_conditional(const GraphPtr& graph, const Condition& condition, std::size_t arms) {
  graph->check_valid();
  const auto& symbol = detail::as<ConditionSymbol>(Internals::symbol(condition));
  check_free_to_control(*graph, Internals::symbol(condition));
  check_depth(*graph, 1);
  Op op{N::node_kind};
  op.subject = Internals::symbol(condition);
  std::vector<GraphPtr> bodies(arms);
  for (GraphPtr& body : bodies) body = std::make_shared<Graph>();
  const detail::NodeId id = graph->add(std::move(op), std::move(bodies));
  symbol.controlled = {graph, id};
  return {detail::Unchecked{}, Internals::make<Node>(graph, id)};
}

GraphDef body_of(const LiveNode& live, std::size_t i) {
  if (i >= live.record().bodies().size()) {
    fail(Errc::bad_argument, live.label(), " has ", live.record().bodies().size(),
         " branches, so there is no branch ", i);
  }
  return Internals::make<GraphDef>(live.record().bodies()[i]);
}

}  // namespace

ChildNode GraphDef::embed(const GraphDef& child) const {
  check_size(*graph_, child.graph_->total_size() + 1);
  check_depth(*graph_, child.graph_->height() + 1);
  const detail::NodeId id = graph_->add(Op{NodeKind::child}, {detail::clone(*child.graph_)});
  return {detail::Unchecked{}, Internals::make<Node>(graph_, id)};
}

void ChildNode::set_body(const GraphDef& child) const {
  const LiveNode node{*this};
  const Graph& graph = *Internals::graph(child);
  const std::size_t old_size = node.record().bodies()[0]->total_size();
  check_size(*node.graph, graph.total_size() - std::min(old_size, graph.total_size()));
  check_depth(*node.graph, graph.height() + 1);
  // This handle may itself be owned by a node of the old body.
  GraphPtr { Internals::graph(*this) } -> replace_body(node.slot, detail::clone(graph));
}

Condition GraphDef::condition(unsigned default_value) const {
  auto symbol = std::make_shared<ConditionSymbol>(graph_->id(), graph_->conditions_made(), default_value);
  graph_->add_condition(symbol);
  return Internals::make<Condition>(std::move(symbol));
}

unsigned Condition::default_value() const noexcept {
  return detail::as<ConditionSymbol>(symbol_).default_value;
}

IfNode GraphDef::if_then(const Condition& condition) const {
  return add_conditional<IfNode>(graph_, condition, 1);
}
IfNode GraphDef::if_else(const Condition& condition) const {
  return add_conditional<IfNode>(graph_, condition, 2);
}

WhileNode GraphDef::while_loop(const Condition& condition) const {
  return add_conditional<WhileNode>(graph_, condition, 1);
}

SwitchNode GraphDef::switch_on(const Condition& condition, detail::Count branches) const {
  if (branches.value == 0) fail(Errc::bad_argument, "a switch needs at least one branch");
  if (branches.value > max_embedded_nodes) {
    fail(Errc::unsupported, "a switch of ", branches.value, " branches passes the limit of ",
         max_embedded_nodes);
  }
  return add_conditional<SwitchNode>(graph_, condition, branches.value);
}

Condition detail::get_condition(const Node& node) {
  return Internals::make<Condition>(LiveNode{node}.op().subject);
}

void detail::set_condition(const Node& node, const Condition& condition) {
  const LiveNode live{node};
  const ResourcePtr& symbol = Internals::symbol(condition);
  if (symbol == live.op().subject) return;
  blaming([&] { return live.label(); }, [&] { check_free_to_control(*live.graph, symbol); });
  live.edit().subject = symbol;
  as<ConditionSymbol>(symbol).controlled = {Internals::graph(node), Internals::id(node)};
}

GraphDef ChildNode::body() const { return body_of(LiveNode{*this}, 0); }
GraphDef WhileNode::body() const { return body_of(LiveNode{*this}, 0); }
GraphDef IfNode::then_body() const { return body_of(LiveNode{*this}, 0); }
bool IfNode::has_else() const { return LiveNode{*this}.record().bodies().size() > 1; }

GraphDef IfNode::else_body() const {
  if (!has_else())
    fail(Errc::bad_argument, LiveNode{*this}.label(), " has no else body: make it with if_else");
  return body_of(LiveNode{*this}, 1);
}

GraphDef SwitchNode::branch(std::size_t i) const { return body_of(LiveNode{*this}, i); }
std::size_t SwitchNode::branch_count() const { return LiveNode{*this}.record().bodies().size(); }

}  // namespace cudag
