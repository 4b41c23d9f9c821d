#include "pieces/piece.hpp"

#include "kinds/feeds.hpp"
#include "pieces/cutting.hpp"
#include "program/flatten.hpp"

namespace cudag::detail {
namespace {

template <class IsKernel>
std::vector<Piece::Neighbours> chains_of(const Dag& dag, const IsKernel& is_kernel) {
  std::vector<std::uint32_t> ways_out(dag.size());
  for (const Link link : dag.links) ++ways_out[link.from];
  std::vector<Piece::Neighbours> chains(dag.size());
  for (std::uint32_t vertex = 0; vertex < dag.size(); ++vertex) {
    if (dag.preds(vertex).size() != 1) continue;
    const Link link = dag.preds(vertex)[0];
    if (link.kind != EdgeKind::full || ways_out[link.from] != 1 || !is_kernel(vertex) ||
        !is_kernel(link.from))
      continue;
    chains[vertex].before = link.from;
    chains[link.from].after = vertex;
  }
  return chains;
}

Selection with_spares(const Subgraph& nodes, std::size_t interval) {
  const Dag dag = nodes.dag();
  const std::vector<Piece::Neighbours> chains = chains_of(dag, [&](std::uint32_t vertex) {
    return nodes.graph()[nodes.slots()[vertex]].op.kind == NodeKind::kernel;
  });
  Selection selection{.slots = {}, .dag = {}, .conditions = conditions_used_by(nodes.graph(), nodes.slots())};
  const auto close = [&](std::uint32_t slot) {
    selection.slots.push_back(slot);
    selection.dag.close_vertex();
    return selection.dag.size() - 1;
  };
  std::vector<std::uint32_t> exits(dag.size());
  std::vector<std::size_t> since_spare(dag.size());
  for (std::uint32_t vertex = 0; vertex < dag.size(); ++vertex) {
    for (const Link link : dag.preds(vertex)) selection.dag.links.push_back({exits[link.from], link.kind});
    exits[vertex] = close(nodes.slots()[vertex]);
    const auto [before, after] = chains[vertex];
    since_spare[vertex] = 1 + (before == none ? interval / 2 : since_spare[before]);
    if (since_spare[vertex] < interval || after == none) continue;
    selection.dag.links.push_back({exits[vertex]});
    exits[vertex] = close(none);
    since_spare[vertex] = 0;
  }
  return selection;
}

/// Makes each spare node a copy of the kernel before it, since the driver can change a node only into a
/// similar one.
void model_spares(Piece& piece) {
  Program& program = piece.program;
  for (ExecNodeIndex index = 0; index < piece.size(); ++index) {
    ExecNode& exec_node = program.nodes[index];
    if (!exec_node.removed()) continue;
    ++piece.spares;
    Op op = non_owning_op(program, program.bodies[0].dag.preds(index)[0].from);
    // A copy of a kernel that reads arguments from memory would keep those addresses.
    if (has_feeds(op) || reads_own_count({&op, op.fields.data()})) continue;
    exec_node.op = std::move(op);
    exec_node.spare = true;
  }
}

void check_can_be_piece(const Program& program) {
  const auto refuse = [&](ExecNodeIndex index) {
    throw Refusal{text(program.label(index), " needs the graph in one piece")};
  };
  // The nodes inside tasks are known only after flattening.
  for (ExecNodeIndex index = program.bodies[0].dag.size(); index < program.nodes.size(); ++index) {
    if (rules_out_cuts(program.nodes[index].op)) refuse(index);
  }
  // A launch frees the live allocations of the last launch only if both are of the same driver exec.
  for (const SymbolTable::Slot& symbol : program.symbols.slots) {
    if (symbol.maker != none && symbol.user == none) refuse(symbol.maker);
  }
}

}  // namespace

Slots Piece::slots() const {
  Slots slots(size());
  for (std::uint32_t position = 0; position < size(); ++position) {
    const NodeId id = source().ids[position];
    slots[position] = id.generation == none ? none : id.slot;
  }
  return slots;
}

std::unique_ptr<Piece> make_piece(const Subgraph& nodes, std::size_t spare_interval, TaskBodies& tasks) {
  auto piece = std::make_unique<Piece>();
  Program& program = piece->program;
  flatten(nodes.graph(), with_spares(nodes, spare_interval), tasks, program);
  check_can_be_piece(program);
  model_spares(*piece);
  piece->chains = chains_of(program.bodies[0].dag, [&](ExecNodeIndex index) {
    return program.nodes[index].op.kind == NodeKind::kernel;
  });
  return piece;
}

}  // namespace cudag::detail
