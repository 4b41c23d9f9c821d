// The members of `Graph` that attach bodies to nodes.

#include "graph/lookup.hpp"

namespace cudag::detail {

NodeId Graph::add(Op&& op, std::vector<GraphPtr> bodies) {
  auto body_list = bodies.empty() ? nullptr : std::make_unique<std::vector<GraphPtr>>(std::move(bodies));
  const NodeId node = add(std::move(op));
  records_[node.slot].body_list = std::move(body_list);
  adopt_bodies(node.slot);
  return node;
}

void Graph::adopt_bodies(std::uint32_t slot) noexcept {
  for (const GraphPtr& body : records_[slot].bodies()) {
    body->parent_ = this;
    body->parent_slot_ = slot;
    has_bodies_ = true;
    for (Graph* graph = this; graph != nullptr; graph = graph->parent_)
      graph->total_size_ += body->total_size_;
    index_body(*body);
  }
}

void Graph::replace_body(std::uint32_t slot, GraphPtr body) noexcept {
  std::swap(records_[slot].body_list->front(), body);
  for (Graph* graph = this; graph != nullptr; graph = graph->parent_) graph->total_size_ -= body->total_size_;
  adopt_bodies(slot);
  edit(slot);
  // Nodes that were not edited may take the old body's graph buffers, so an update must check every node.
  for (Graph* graph = this; graph != nullptr; graph = graph->parent_) graph->note_topology_edit();
  body->invalidate();
}

}  // namespace cudag::detail
