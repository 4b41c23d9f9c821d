#include <algorithm>

#include "graph/live_node.hpp"
#include "graph/lookup.hpp"
#include "graph/symbols.hpp"
#include "support/fail.hpp"

namespace cudag {
namespace {

using detail::find_copy;
using detail::NodeRecord;

bool launches(const NodeRecord& record, const Kernel& kernel) {
  return record.op.kind == NodeKind::kernel && Internals::make<Kernel>(record.op.subject) == kernel;
}

}  // namespace

GraphDef::GraphDef() : graph_{std::make_shared<Graph>()} {}

Node GraphDef::add_node(Op&& op) const {
  detail::check_new_op(op);
  return Internals::make<Node>(graph_, graph_->add(std::move(op)));
}

std::size_t GraphDef::size() const noexcept { return graph_->nodes().size; }

bool GraphDef::valid() const noexcept { return graph_->valid(); }

std::optional<Node> GraphDef::find(std::string_view name) const {
  const std::uint32_t slot = detail::find_named(*graph_, name);
  if (slot == none) return std::nullopt;
  return Internals::make<Node>(graph_, graph_->id_of(slot));
}

std::vector<Node> GraphDef::find_all(std::string_view name) const {
  std::vector<Node> found;
  for (const std::uint32_t slot : detail::find_all_named(*graph_, name))
    found.push_back(Internals::make<Node>(graph_, graph_->id_of(slot)));
  return found;
}

std::optional<KernelNode> GraphDef::find(const Kernel& kernel) const {
  const Graph& graph = *graph_;
  for (auto slot = graph.nodes().head; slot != none; slot = graph[slot].links.next) {
    if (launches(graph[slot], kernel)) return KernelNode{Internals::make<Node>(graph_, graph.id_of(slot))};
  }
  return std::nullopt;
}

std::vector<KernelNode> GraphDef::find_all(const Kernel& kernel) const {
  std::vector<KernelNode> found;
  graph_->for_each_node([&](std::uint32_t slot, const NodeRecord& record) {
    if (launches(record, kernel)) found.emplace_back(Internals::make<Node>(graph_, graph_->id_of(slot)));
  });
  return found;
}

GraphDef GraphDef::clone() const { return GraphDef{detail::clone(*graph_)}; }

Node GraphDef::counterpart_of(const Node& node) const {
  const GraphPtr& original = Internals::graph(node);
  if (!original) detail::refuse_destroyed(node);
  const detail::NodeId id = Internals::id(node);
  const auto label = [&] { return node.valid() ? original->label(id.slot) : "the destroyed node"; };
  const GraphPtr copy = find_copy(graph_, original->id());
  if (!copy) fail(Errc::foreign_node, label(), " has no counterpart: this graph is not a copy of its graph");
  // After the copy is made, the two graphs give the same slots and serials to different new nodes.
  if (node.valid() && (*original)[id.slot].serial > copy->copied_serial()) {
    fail(Errc::foreign_node, label(), " has no counterpart: it was added after the copy was made");
  }
  if (!copy->contains(id) || (*copy)[id.slot].serial > copy->copied_serial()) {
    fail(Errc::destroyed_node, label(), " has no counterpart: it is not in the copy");
  }
  return Internals::make<Node>(copy, id);
}

detail::GraphSlice GraphDef::counterpart_of(const detail::GraphSlice& slice) const {
  const Node node = counterpart_of(slice.node);
  return {node, LiveNode{node}.op().subject, slice.offset, slice.bytes};
}

GraphDef GraphDef::counterpart(const GraphDef& body) const {
  GraphPtr copy = find_copy(graph_, body.graph_->id());
  if (!copy) fail(Errc::foreign_node, "the body has no counterpart: this graph holds no copy of it");
  return GraphDef{std::move(copy)};
}

Condition GraphDef::counterpart(const Condition& condition) const {
  const auto& symbol = detail::as<detail::ConditionSymbol>(Internals::symbol(condition));
  const GraphPtr copy = find_copy(graph_, symbol.maker);
  if (!copy || symbol.index >= copy->copied_conditions()) {
    fail(Errc::foreign_node,
         "the condition has no counterpart: it was not in the graph that this one is a copy of");
  }
  const auto index_of = [](const detail::ResourcePtr& other) {
    return detail::as<detail::ConditionSymbol>(other).index;
  };
  return Internals::make<Condition>(
      *std::ranges::lower_bound(copy->conditions(), symbol.index, {}, index_of));
}

}  // namespace cudag
