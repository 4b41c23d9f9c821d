#include "record/call_graph.hpp"

#include "graph/param_state.hpp"
#include "kinds/comparison.hpp"
#include "order/uses.hpp"
#include "program/op_hash.hpp"
#include "record/buffer_keep_alive.hpp"

namespace cudag::detail {
namespace {

/// In words, which the compiler does not do by itself.
void swap_bytes(std::byte* a, std::byte* b, std::size_t count) noexcept {
  using Word = std::uint64_t;
  std::size_t at = 0;
  for (; at + sizeof(Word) <= count; at += sizeof(Word)) {
    const auto word = load<Word>(a + at);
    store(a + at, load<Word>(b + at));
    store(b + at, word);
  }
  std::swap_ranges(a + at, a + count, b + at);
}

/// Takes those into `position` off the front.
std::span<const CallEdge> take_edges(std::uint32_t position, std::span<const CallEdge>& edges) noexcept {
  std::size_t count = 0;
  while (count < edges.size() && edges[count].to == position) ++count;
  return std::exchange(edges, edges.subspan(count)).first(count);
}

bool has_event_nodes(const Graph& graph) {
  bool found = false;
  graph.for_each_node([&](std::uint32_t, const NodeRecord& record) {
    found = found || record.op.kind == NodeKind::record || record.op.kind == NodeKind::wait ||
            std::ranges::any_of(record.bodies(), [](const GraphPtr& body) { return has_event_nodes(*body); });
  });
  return found;
}

}  // namespace

Embedded::Embedded(const Graph& original, GraphPtr its_copy, std::vector<Replaced> its_params)
    : id{original.id()},
      version{original.version()},
      copy{std::move(its_copy)},
      topology{topology_hash(*copy)},
      params{std::move(its_params)},
      uses_events{has_event_nodes(*copy)} {}

void Embedded::refuse_hazards_of(const Graph& original) const {
  const auto value_of = [](const Replaced& param) { return as<ParamState>(param.in_copy).value(); };
  const auto is_same = [&](const std::weak_ptr<const void>& checked, const Replaced& param) {
    return checked.lock() == value_of(param);
  };
  if (checked_values_ && std::ranges::equal(*checked_values_, params, is_same)) return;
  refuse_hazards(original);
  std::vector<std::weak_ptr<const void>> values;
  std::ranges::transform(params, std::back_inserter(values), value_of);
  checked_values_ = std::move(values);
}

bool Embedded::same_as(const Resource& other) const {
  const auto* peer = dynamic_cast<const Embedded*>(&other);
  return peer != nullptr && id == peer->id && version == peer->version &&
         std::ranges::equal(params, peer->params, {}, &Replaced::in_copy, &Replaced::in_copy);
}

std::uint32_t CallGraph::add(Op op) {
  owns_.reset();
  std::vector<GraphPtr> bodies;
  if (op.kind == NodeKind::child) bodies.push_back(clone(*as<Embedded>(op.subject).copy));
  BufferKeepAlive::settle(op);
  return graph_->add(std::move(op), std::move(bodies)).slot;
}

template <class F>
void CallGraph::for_each_pred(std::uint32_t position, std::span<const CallEdge> own, const F& visit) const {
  if (own.empty() && position > 0) visit(Link{slots_[position - 1]});
  for (const CallEdge& edge : own) {
    if (edge.link.from != none) visit(Link{slots_[edge.link.from], edge.link.kind});
  }
}

void CallGraph::connect(std::uint32_t position, std::span<const CallEdge> own) {
  for_each_pred(position, own, [&](Link link) { graph_->connect(link.from, slots_[position], link.kind); });
}

void CallGraph::append(Op op, std::span<const CallEdge>& edges) {
  is_chain_ = is_chain_ && edges.empty();
  slots_.push_back(add(std::move(op)));
  connect(size() - 1, take_edges(size() - 1, edges));
}

[[gnu::hot]] void CallGraph::swap_arguments(std::uint32_t position, std::byte* fields) noexcept {
  Op& op = graph_->edit_arguments(slots_[position]).op;
  swap_bytes(op.fields.data() + launch_fields_bytes, fields + launch_fields_bytes,
             op.fields.size() - launch_fields_bytes);
}

void CallGraph::swap_fields(std::uint32_t position, std::byte* fields) noexcept {
  Op& op = graph_->edit(slots_[position]).op;
  swap_bytes(op.fields.data(), fields, op.fields.size());
}

[[gnu::hot]] void CallGraph::swap_op(std::uint32_t position, Op& op, Rebinding rebinding) noexcept {
  const std::uint32_t slot = slots_[position];
  const Op& was = (*graph_)[slot].op;
  const bool arguments = rebinding == Rebinding::is_bytes && was.subject == op.subject &&
                         was.device == op.device && only_arguments_differ(was, op.fields.data()) &&
                         takes_only_memory(op);
  owns_.reset();
  BufferKeepAlive::settle(op);
  std::swap((arguments ? graph_->edit_arguments(slot) : graph_->edit(slot)).op, op);
}

Splice CallGraph::splice(Splice splice, std::span<const CallEdge> edges) {
  owns_.reset();
  Splice back{std::vector(size(), none), {}};
  std::vector<std::uint32_t> slots(splice.origins.size());
  auto added = splice.added.begin();
  for (std::uint32_t position = 0; position < slots.size(); ++position) {
    const std::uint32_t origin = splice.origins[position];
    slots[position] = origin == none ? add(std::move(*added++)) : slots_[origin];
    if (origin != none) back.origins[origin] = position;
  }
  for (std::uint32_t position = 0; position < size(); ++position) {
    if (back.origins[position] != none) continue;
    back.added.push_back((*this)[position]);
    graph_->destroy(slots_[position]);
  }
  slots_ = std::move(slots);
  rewire(edges, splice.origins);
  return back;
}

void CallGraph::rewire(std::span<const CallEdge> edges, std::span<const std::uint32_t> origins) {
  const Topology& topology = graph_->topology();
  const bool stays_a_chain = is_chain_ && edges.empty();
  is_chain_ = edges.empty();
  std::vector<Link> wanted;
  for (std::uint32_t position = 0; position < size(); ++position) {
    if (stays_a_chain && position > 0 && origins[position - 1] != none &&
        origins[position] == origins[position - 1] + 1)
      continue;
    const std::span<const CallEdge> own = take_edges(position, edges);
    const List& in = topology.in(slots_[position]);
    wanted.clear();
    for_each_pred(position, own, [&](Link link) { wanted.push_back(link); });
    std::ranges::sort(wanted);
    std::uint32_t kept = 0;
    for (std::uint32_t index = in.head; index != none;) {
      const EdgeRecord& edge = topology.edge(index);
      const bool stays = std::ranges::binary_search(wanted, Link{edge.from, edge.kind});
      const std::uint32_t seen = std::exchange(index, edge.in.next);
      stays ? void(++kept) : graph_->disconnect(seen);
    }
    // Calls keep their order, so no old edge closes a cycle with a new one.
    if (kept < std::max<std::size_t>(own.size(), 1)) connect(position, own);
  }
}

bool CallGraph::owns_resources() noexcept {
  // What a kernel takes by value is trivially destructible.
  const auto is_object = [](const Binding& binding) {
    return binding.form == Binding::Form::object && !is_setting(binding);
  };
  const auto owns = [&](std::uint32_t slot) {
    const Op& op = (*graph_)[slot].op;
    return op.symbolic() || (op.kind != NodeKind::kernel &&
                             (op.subject.use_count() > 0 || std::ranges::any_of(op.bindings, is_object)));
  };
  if (!owns_) owns_ = std::ranges::any_of(slots_, owns);
  return *owns_;
}

}  // namespace cudag::detail
