#include "record/step_graph.hpp"

#include "kinds/fields.hpp"
#include "record/param_values.hpp"

namespace cudag::detail {
namespace {

void add_call(Graph& graph, Op op, const ResourcePtr& owner) {
  std::vector<GraphPtr> bodies;
  if (op.kind == NodeKind::child)
    take_param_values(*bodies.emplace_back(clone(*as<Embedded>(std::exchange(op.subject, {})).copy)));
  BufferKeepAlive::give_back(op);
  if (owner) op.bindings.push_back({owner});
  graph.add(std::move(op), std::move(bodies));
}

void add_part(Graph& graph, const StepPart& part, const ResourcePtr& owner) {
  if (const Captured* captured = part.native()) {
    const int device = captured->owner->graph.get_deleter().device;
    const DeviceScope scope{device};
    restore_transfers(captured->owner->graph.get(), std::exchange(captured->replaced, {}), device);
    Placeholders placeholders{device};
    read_graph(captured->owner->graph.get(), device, placeholders, captured->owner, graph);
    if (!placeholders.open_allocations().empty())
      fail(Errc::unsupported,
           "the last step leaves captured memory allocated, at an address that a GraphDef would not keep");
    placeholders.finish();
  } else if (part.form != StepPart::Form::calls) {
    add_call(graph, part.direct, owner);
  } else if (part.exec != nullptr || part.batched) {
    const CallGraphPtr kept = part.batched ? part.calls.describe(part.calls.outline().edges)
                                           : static_cast<const CallsExec&>(*part.exec).model;
    if (!kept) fail(Errc::unsupported, "the last step was forgotten for want of memory");
    const CallGraph& model = *kept;
    std::vector<std::uint32_t> copies(model.graph().slot_count());
    for (std::uint32_t position = 0; position < model.size(); ++position) {
      const std::uint32_t copy = copies[model.slot(position)] = graph.slot_count();
      add_call(graph, model[position], owner);
      model.graph().topology().for_each_in(model.slot(position), [&](const EdgeRecord& edge) {
        graph.connect(copies[edge.from], copy, edge.kind);
      });
    }
  }
}

/// Gives a copy that a part makes to staged memory the destination that the user named.
void undo_staging(Graph& graph, std::uint32_t slot, std::span<const ReadBack> read_backs) {
  if (graph[slot].op.kind != NodeKind::copy) return;
  const std::byte* target = load<Region>(&graph[slot].op.fields[target_site.position]).data;
  if (const auto found = std::ranges::find(read_backs, target, &ReadBack::staged); found != read_backs.end())
    store(&graph.edit(slot).op.fields[target_site.position], found->target);
}

}  // namespace

GraphDef graph_of(std::span<const StepPart> step, const BufferKeepAlive& keep_alive) {
  const GraphDef copy;
  Graph& graph = *Internals::graph(copy);
  const ResourcePtr owner = keep_alive.last_step();
  std::vector<std::uint32_t> ends;
  for (const StepPart& part : step) {
    const std::uint32_t first = graph.slot_count();
    add_part(graph, part, owner);
    if (first == graph.slot_count()) continue;
    const std::vector<std::uint32_t> before = std::exchange(ends, {});
    for (std::uint32_t slot = first; slot < graph.slot_count(); ++slot) {
      undo_staging(graph, slot, part.read_backs);
      bool followed = false;
      graph.topology().for_each_out(slot,
                                    [&](const EdgeRecord& edge) { followed |= edge.kind == EdgeKind::full; });
      if (!followed) ends.push_back(slot);
      if (graph.topology().in(slot).size > 0) continue;
      for (const std::uint32_t end : before) graph.connect(end, slot);
    }
  }
  return copy;
}

}  // namespace cudag::detail
