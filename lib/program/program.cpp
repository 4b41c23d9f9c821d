#include "program/program.hpp"

#include "kernels/routine.hpp"
#include "support/fail.hpp"

namespace cudag::detail {

std::uint32_t SymbolTable::slot_of(const Resource& symbol) const {
  const auto found = index.find(&symbol);
  if (found != index.end()) return found->second;
  if (symbol.sort() == Resource::Sort::pass)
    fail(Errc::foreign_node,
         "it takes the index or the alternating buffers of a repeat node that it is not inside");
  if (symbol.sort() == Resource::Sort::condition) {
    fail(Errc::foreign_node, "it takes a condition that neither this graph nor one of its bodies made");
  }
  const WeakNode& node = static_cast<const Allocation&>(symbol).node;
  const GraphPtr graph = node.graph.lock();
  if (graph && !graph->contains(node.id)) {
    fail(Errc::destroyed_node, "it takes a graph buffer whose allocation node has been destroyed");
  }
  fail(Errc::foreign_node, "it takes a graph buffer that another graph allocates",
       graph ? text(", at ", graph->label(node.id.slot)) : "");
}

std::uint32_t SymbolTable::add(ResourcePtr symbol, ExecNodeIndex maker) {
  const auto slot = static_cast<std::uint32_t>(slots.size());
  index.emplace(symbol.get(), slot);
  slots.push_back({std::move(symbol), maker});
  return slot;
}

void SymbolTable::replace(std::uint32_t slot, ResourcePtr symbol) {
  const auto old = index.find(slots[slot].symbol.get());
  if (old != index.end() && old->second == slot) index.erase(old);
  index.insert_or_assign(symbol.get(), slot);
  slots[slot].symbol = std::move(symbol);
}

std::string Program::label(ExecNodeIndex index) const {
  const Body& body = body_of(index);
  std::string label =
      node_label(nodes[index].name, nodes[index].op, body.source.ids[index - body.first].slot);
  if (nodes[index].name.empty() && body.owner != none) label += text(" in ", this->label(body.owner));
  return label;
}

ExecNodeIndex Program::exec_node_of(const Node& node) const noexcept {
  if (!Internals::graph(node)) return none;
  const NodeId id = Internals::id(node);
  for (const Body& body : bodies) {
    const Source& source = body.source;
    if (source.graph_id != Internals::graph(node)->id() || id.slot >= source.position_of_slot.size())
      continue;
    const std::uint32_t position = source.position_of_slot[id.slot];
    if (position != none && source.ids[position] == id && !nodes[body.first + position].removed()) {
      return body.first + position;
    }
  }
  return none;
}

std::optional<Node> Program::node_of(ExecNodeIndex index) const {
  if (nodes[index].removed()) return std::nullopt;
  for (ExecNodeIndex outer = index; outer != none; outer = body_of(outer).owner) {
    const NodeKind kind = nodes[outer].op.kind;
    if (kind == NodeKind::task || kind == NodeKind::repeat) index = outer;
  }
  const Body& body = body_of(index);
  GraphPtr graph = body.source.graph.lock();
  if (!graph) return std::nullopt;
  return Internals::make<Node>(std::move(graph), body.source.ids[index - body.first]);
}

void Program::append_nodes(std::span<const ExecNodeIndex> some, std::vector<Node>& out) const {
  for (const ExecNodeIndex index : some) {
    if (std::optional<Node> node = node_of(index)) out.push_back(std::move(*node));
  }
}

void Program::append_all_nodes(std::vector<Node>& out) const {
  for (ExecNodeIndex index = 0; index < nodes.size(); ++index) append_nodes({&index, 1}, out);
}

Op non_owning_op(const Program& program, ExecNodeIndex index) {
  const Op& op = program.nodes[index].op;
  Bytes scratch;
  Op copy = bare_op(program.work(index, scratch));
  // The subject of a recorder's child holds a copy of the embedded graph, with its buffers.
  if (op.kind != NodeKind::host && op.kind != NodeKind::task && op.kind != NodeKind::child)
    copy.subject = op.subject;
  for (const Binding& binding : op.bindings) {
    if (op.kind == NodeKind::kernel && is_setting(binding)) copy.bindings.push_back(Binding{binding});
  }
  return copy;
}

}  // namespace cudag::detail
