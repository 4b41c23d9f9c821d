#include "pieces/changed_nodes.hpp"

#include "kinds/comparison.hpp"
#include "patch/pairing.hpp"

namespace cudag::detail {
namespace {

/// Whether a node of this kind is reported in place of the unrolled or captured nodes inside it.
bool hides_its_exec_nodes(NodeKind kind) noexcept {
  return kind == NodeKind::task || kind == NodeKind::repeat;
}

/// Whether the graph's node differs from its exec node, apart from their bodies.
bool differs(const Program& program, ExecNodeIndex index, const Graph& graph, std::uint32_t slot,
             bool enabled) {
  const ExecNode& exec_node = program.nodes[index];
  const Op& op = graph[slot].op;
  if (enabled != exec_node.enabled() || !same_values(exec_node.op, program, op)) return true;
  // Another graph has other symbols, even where they stand for the same buffers and conditions.
  return !program.resources_released && program.body_of(index).source.graph_id == graph.id() &&
         !same_symbols(exec_node.op, op);
}

}  // namespace

void ChangedNodes::add_all(std::span<Piece* const> pieces) noexcept {
  all_ = true;
  for (const Piece* piece : pieces) count_ += piece->program.nodes.size() - piece->spares;
}

void ChangedNodes::add(const Patch& patch, Piece& piece) {
  patches_.emplace_back(&patch, &piece);
  count_ += patch.nodes_changed();
}

void ChangedNodes::add(const Graph& graph, std::uint32_t slot) {
  nodes_.push_back({std::const_pointer_cast<Graph>(graph.shared_from_this()), graph.id_of(slot)});
  ++count_;
}

void ChangedNodes::add_new(const Graph& graph, std::uint32_t slot) {
  add(graph, slot);
  if (hides_its_exec_nodes(graph[slot].op.kind)) return;
  for (const GraphPtr& body : graph[slot].bodies())
    body->for_each_node([&](std::uint32_t inner, const NodeRecord&) { add_new(*body, inner); });
}

void ChangedNodes::add_gone(const Program& program, ExecNodeIndex index) noexcept {
  if (program.nodes[index].removed()) return;
  ++count_;
  if (hides_its_exec_nodes(program.nodes[index].op.kind)) return;
  for (const Body& body : program.bodies_in(index)) {
    for (std::uint32_t position = 0; position < body.dag.size(); ++position)
      add_gone(program, body.first + position);
  }
}

void ChangedNodes::compare(const Piece& piece, const SequenceChanges& changes, const Graph& graph,
                           TaskBodies& tasks) {
  const PieceChanges& own = changes.pieces.at(piece.rank);
  for (const std::uint32_t position : own.gone) add_gone(piece.program, position);
  for (const std::uint32_t slot : own.newcomers) add_new(graph, slot);
  if (!piece.program.params.any_set()) {
    for (const auto [position, slot] : own.edited) compare(piece.program, position, graph, slot, true, tasks);
    return;
  }
  const Slots slots = changes.staying_in(piece);
  for (std::uint32_t position = 0; position < piece.size(); ++position) {
    if (slots[position] != none) compare(piece.program, position, graph, slots[position], true, tasks);
  }
}

void ChangedNodes::compare(const Program& program, ExecNodeIndex index, const Graph& graph,
                           std::uint32_t slot, bool around_enabled, TaskBodies& tasks) {
  const ExecNode& exec_node = program.nodes[index];
  const NodeRecord& record = graph[slot];
  const NodeKind kind = record.op.kind;
  if (kind != exec_node.op.kind ||
      (!hides_its_exec_nodes(kind) && record.bodies().size() != exec_node.body_count))
    return add_new(graph, slot);
  const bool enabled = (around_enabled && record.op.enabled) || info(kind).toggle == Toggle::never;
  bool changed = differs(program, index, graph, slot, enabled);
  if (kind == NodeKind::repeat && !changed) {
    ChangedNodes copies;
    if (exec_node.body_count == 1)
      copies.compare(program, program.bodies[exec_node.first_body], *tasks.unrolled(graph, slot), enabled,
                     tasks);
    changed = exec_node.body_count != 1 || copies.count() > 0;
  }
  if (changed) add(graph, slot);
  for (std::uint32_t arm = 0; !hides_its_exec_nodes(kind) && arm < exec_node.body_count; ++arm)
    compare(program, program.bodies[exec_node.first_body + arm], *record.bodies()[arm], enabled, tasks);
}

void ChangedNodes::compare(const Program& program, const Body& body, const Graph& graph, bool around_enabled,
                           TaskBodies& tasks) {
  const Source paired = pair_nodes(program, body, graph, NewNodes::leave_unpaired);
  for (std::uint32_t position = 0; position < body.dag.size(); ++position) {
    const ExecNodeIndex index = body.first + position;
    const std::uint32_t slot = paired.ids[position].slot;
    if (slot != none && !program.nodes[index].removed() &&
        graph[slot].op.kind == program.nodes[index].op.kind) {
      compare(program, index, graph, slot, around_enabled, tasks);
      continue;
    }
    add_gone(program, index);
    if (slot != none) add_new(graph, slot);
  }
  graph.for_each_node([&](std::uint32_t slot, const NodeRecord&) {
    if (paired.position_of_slot[slot] == none) add_new(graph, slot);
  });
}

std::vector<Node> ChangedNodes::nodes(const PieceSequence& sequence) const {
  std::vector<Node> found;
  for (const auto& piece : sequence.pieces) {
    if (all_) piece->program.append_all_nodes(found);
  }
  for (const WeakNode& node : nodes_) {
    if (GraphPtr graph = node.graph.lock()) found.push_back(Internals::make<Node>(std::move(graph), node.id));
  }
  for (const auto& [patch, piece] : patches_)
    piece->program.append_nodes(patch->last_changed(piece->program), found);
  return found;
}

}  // namespace cudag::detail
