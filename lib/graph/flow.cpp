#include <algorithm>
#include <atomic>

#include "graph/live_node.hpp"
#include "support/fail.hpp"

namespace cudag {
namespace detail {

struct IdList::Block {
  explicit Block(std::size_t capacity) : ids(capacity) {}

  std::vector<NodeId> ids;
  // The range of `ids` in use. Lists share a block, and only a list that ends where this range does may grow
  // in place at that end.
  std::atomic<std::size_t> begin{0};
  std::atomic<std::size_t> end{0};
};

std::span<const NodeId> IdList::ids() const noexcept {
  return {block_ ? block_->ids.data() + first_ : local_.data(), size_};
}

void IdList::append(std::span<const NodeId> more) {
  std::size_t end = first_ + size_;
  const std::size_t new_end = end + more.size();
  if (!block_ && new_end <= local_.size()) {
    std::ranges::copy(more, local_.data() + end);
  } else if (block_ && new_end <= block_->ids.size() && block_->end.compare_exchange_strong(end, new_end)) {
    std::ranges::copy(more, block_->ids.data() + end);
  } else {
    start_block(ids(), more);
  }
  size_ += more.size();
}

void IdList::append(const IdList& more) {
  if (!more.block_ || more.size_ <= size_) return append(more.ids());
  IdList longer = more;
  longer.prepend(ids());
  *this = std::move(longer);
}

void IdList::prepend(std::span<const NodeId> more) {
  std::size_t begin = first_;
  if (more.size() <= begin && block_->begin.compare_exchange_strong(begin, first_ - more.size())) {
    first_ -= more.size();
    std::ranges::copy(more, block_->ids.data() + first_);
  } else {
    start_block(more, ids());
  }
  size_ += more.size();
}

void IdList::start_block(std::span<const NodeId> front, std::span<const NodeId> back) {
  const std::size_t size = front.size() + back.size();
  auto block = std::make_shared<Block>(3 * size);
  std::ranges::copy(back, std::ranges::copy(front, block->ids.data() + size).out);
  block->begin = first_ = size;
  block->end = 2 * size;
  block_ = std::move(block);
}

Flow flow_of(const GraphPtr& graph, std::span<const NodeId> nodes) {
  Flow flow;
  if (nodes.empty()) return flow;
  auto [holder, heads, tails, all] = Internals::lists(flow);
  holder = graph;
  all.append(nodes);
  for (const NodeId& node : nodes) {
    if (graph->topology().in(node.slot).size == 0) heads.append(std::span{&node, 1});
    // A kernel whose successors wait only for its launch may still be running, so it remains a tail.
    bool followed = false;
    graph->topology().for_each_out(node.slot, [&](const EdgeRecord& edge) {
      followed = followed || edge.kind != EdgeKind::launch_completion;
    });
    if (!followed) tails.append(std::span{&node, 1});
  }
  return flow;
}

}  // namespace detail

namespace {

using detail::NodeId;

NodeSet to_set(const GraphPtr& graph, const detail::IdList& list) {
  NodeSet nodes;
  for (const NodeId id : list.ids()) nodes.insert(Internals::make<Node>(graph, id));
  return nodes;
}

void join(const GraphPtr& graph, std::span<const NodeId> tails, const GraphPtr& next_graph,
          std::span<const NodeId> heads) {
  Graph::Undo undo{*graph};
  for (const NodeId from : tails) {
    for (const NodeId to : heads) {
      if (graph == next_graph && graph->contains(from) && graph->contains(to)) {
        graph->connect(from.slot, to.slot);
      } else {
        detail::connect(Internals::make<Node>(graph, from),
                        Internals::make<Node>(next_graph, to));  // This call throws the fitting error.
      }
    }
  }
  undo.keep();
}

}  // namespace

Flow::Flow(const Node& node)
    : graph_{Internals::graph(node)}, heads_{Internals::id(node)}, tails_{heads_}, nodes_{heads_} {
  if (!graph_) detail::refuse_destroyed(node);
}

NodeSet Flow::heads() const { return empty() ? NodeSet{} : to_set(graph_, heads_); }
NodeSet Flow::tails() const { return empty() ? NodeSet{} : to_set(graph_, tails_); }
NodeSet Flow::nodes() const { return empty() ? NodeSet{} : to_set(graph_, nodes_); }

void Flow::add_after(const Flow& next) {
  if (next.empty()) return;
  if (empty()) {
    *this = next;
    return;
  }
  detail::IdList all = nodes_;
  all.append(next.nodes_);
  join(graph_, tails_.ids(), next.graph_, next.heads_.ids());
  nodes_ = std::move(all);
  tails_ = next.tails_;
}

void Flow::order(const Node& first, const Node& second) { detail::connect(first, second); }

void Flow::add_beside(const Flow& other) {
  if (other.empty()) return;
  if (empty()) {
    *this = other;
    return;
  }
  if (graph_ != other.graph_) {
    fail(Errc::foreign_node, "cannot put ", LiveNode{heads().front()}.label(), " beside ",
         LiveNode{other.heads().front()}.label(), ": they are in different graphs");
  }
  heads_.append(other.heads_);
  tails_.append(other.tails_);
  nodes_.append(other.nodes_);
}

}  // namespace cudag
