#include "graph/live_node.hpp"
#include "support/fail.hpp"

namespace cudag::detail {
namespace {

[[noreturn]] void refuse_end() { fail(Errc::bad_argument, "the range has no such member"); }

}  // namespace

std::size_t list_size(const Graph& graph, Cursor::List list) noexcept {
  return (list == Cursor::List::nodes ? graph.nodes() : graph.topology().all()).size;
}

Cursor::Cursor(std::shared_ptr<Graph> graph, List list, NodeId owner)
    : graph_{std::move(graph)}, owner_{owner}, list_{list} {
  if (!graph_) return;
  last_serial_ = graph_->last_serial();
  arrive(first());
}

Cursor::Entry Cursor::entry(std::uint32_t index) const {
  if (index == none) return {};
  return {index, list_ == List::nodes ? (*graph_)[index].serial : graph_->topology().edge(index).serial};
}

bool Cursor::present(Entry known) const { return entry(known.index).serial == known.serial; }

Cursor::Entry Cursor::first() const {
  const Topology& topology = graph_->topology();
  if (list_ == List::nodes) return entry(graph_->nodes().head);
  if (list_ == List::edges) return entry(topology.all().head);
  if (!graph_->contains(owner_)) return {};
  return entry((list_ == List::pred ? topology.in(owner_.slot) : topology.out(owner_.slot)).head);
}

Cursor::Entry Cursor::after(Entry known) const {
  if (list_ == List::nodes) return entry((*graph_)[known.index].links.next);
  const EdgeRecord& edge = graph_->topology().edge(known.index);
  if (list_ == List::edges) return entry(edge.all.next);
  return entry((list_ == List::pred ? edge.in : edge.out).next);
}

void Cursor::arrive(Entry known) {
  at_ = known.serial > last_serial_ ? Entry{} : known;
  if (at_.index == none) return;
  next_ = after(at_);
  // The member is noted now, so that it can still be read after it has been erased.
  if (list_ == List::nodes) {
    to_ = graph_->id_of(at_.index);
  } else {
    const EdgeRecord& edge = graph_->topology().edge(at_.index);
    from_ = graph_->id_of(edge.from);
    to_ = graph_->id_of(edge.to);
    kind_ = edge.kind;
  }
}

void Cursor::advance() {
  if (at_.index == none) refuse_end();
  if (present(next_)) return arrive(next_);
  // Serials rise along every list, so the cursor's position can be found again whatever was erased.
  Entry candidate = present(at_) ? at_ : first();
  while (candidate.index != none && candidate.serial <= at_.serial) candidate = after(candidate);
  arrive(candidate);
}

void Cursor::read(Node& node) const {
  if (at_.index == none) refuse_end();
  node = Internals::make<Node>(graph_, list_ == List::pred ? from_ : to_);
}

void Cursor::read(Edge& edge) const {
  if (at_.index == none) refuse_end();
  edge = {Internals::make<Node>(graph_, from_), Internals::make<Node>(graph_, to_), kind_};
}

}  // namespace cudag::detail
