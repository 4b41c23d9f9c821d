#include "plan/call_log.hpp"

#include "kinds/comparison.hpp"
#include "plan/leases.hpp"
#include "plan/shape_hash.hpp"

namespace cudag::detail {
namespace {

bool same_or_equal(const ResourcePtr& a, const ResourcePtr& b) {
  return a == b || (a && b && a->same_as(*b));
}

bool same_call(const Op& was, const Op& now) {
  const auto same_binding = [](const Binding& a, const Binding& b) {
    return a == b || (a.form == Binding::Form::object && b.form == a.form && a.argument == b.argument &&
                      same_or_equal(a.source, b.source));
  };
  return was.kind == now.kind && was.device == now.device && was.fields.size() == now.fields.size() &&
         std::memcmp(was.fields.data(), now.fields.data(), now.fields.size()) == 0 &&
         same_or_equal(was.subject, now.subject) &&
         std::ranges::equal(was.bindings, now.bindings, same_binding);
}

/// The captures that were made with an object are remembered for as long as it lives.
void share_equal_objects(const Op& was, Op& now) noexcept try {
  for (std::size_t i = 0; i < std::min(was.bindings.size(), now.bindings.size()); ++i) {
    const Binding& before = was.bindings[i];
    if (before.form == Binding::Form::object && same_or_equal(now.bindings[i].source, before.source))
      now.bindings[i].source = before.source;
  }
} catch (...) {  // NOLINT(bugprone-empty-catch): a user's `==` has thrown, and sharing is optional.
}

bool takes_only_memory(const Op& op) noexcept {
  return std::ranges::all_of(
      op.bindings, [](const Binding& binding) { return binding.source->sort() == Resource::Sort::memory; });
}

/// Whether the driver needs no more than the bytes of the new arguments. An exec's copy of the op then keeps
/// its stand-ins, which own nothing.
bool only_arguments_differ(const Op& was, const Op& now) noexcept {
  if (was.kind != NodeKind::kernel || was.subject != now.subject || was.device != now.device) return false;
  const bool same_count = !as<KernelRoutine>(was.subject).is_for_each() ||
                          load<std::size_t>(&was.fields[launch_fields_bytes]) ==
                              load<std::size_t>(&now.fields[launch_fields_bytes]);
  return std::memcmp(was.fields.data(), now.fields.data(), launch_fields_bytes) == 0 && same_count &&
         takes_only_memory(was) && takes_only_memory(now);
}

void swap_bytes(std::byte* __restrict a, std::byte* __restrict b, std::size_t count) noexcept {
  std::swap_ranges(a, a + count, b);
}

bool has_unknown_reach(const Op& op) {
  // Any kernel can touch a variable of the device's without taking it.
  bool variable = false;
  for_each_source(op, Resource::Sort::memory,
                  [&](const ResourcePtr& memory) { variable |= as<Memory>(memory).named; });
  return variable || op.kind == NodeKind::empty || op.kind == NodeKind::child || op.kind == NodeKind::task ||
         info(op.kind).hides_accesses(op);
}

}  // namespace

Embedded::Embedded(const Graph& original, GraphPtr its_copy)
    : id{original.id()}, version{original.version()}, copy{std::move(its_copy)}, shape{shape_of(*copy)} {}

bool Embedded::same_as(const Resource& other) const {
  const auto* peer = dynamic_cast<const Embedded*>(&other);
  return peer != nullptr && id == peer->id && version == peer->version;
}

void CallLog::restart(GraphPtr expected) noexcept {
  truncate({});
  host_work_ = false;
  base_ = std::move(expected);
  base_size_ = base_ ? base_->slot_count() : 0;
}

void CallLog::truncate(Mark before) noexcept {
  while (change_count_ > 0 && changes_[change_count_ - 1].position >= before.size)
    make_blank(changes_[--change_count_].op);
  while (!outline_.edges.empty() && outline_.edges.back().to >= before.size) outline_.edges.pop_back();
  task_count_ = before.tasks;
  subjects_ = before.subjects;
  outline_.hash = before.hash;
  outline_.size = before.size;
}

[[gnu::hot]] void CallLog::add(Op& op, const ResourcePtr* owner) {
  std::uint64_t hash = with_shape(outline_.hash, op);
  const std::uint64_t subjects =
      op.kind == NodeKind::kernel ? mixed(subjects_, std::hash<ResourcePtr>{}(op.subject)) : subjects_;
  if (op.kind == NodeKind::child) hash = mixed(hash, as<Embedded>(op.subject).shape);
  const Op* was = expected();
  if (was == nullptr || !same_call(*was, op)) add_change(op, owner, was);
  task_count_ += op.kind == NodeKind::task ? 1 : 0;
  host_work_ =
      host_work_ || op.kind == NodeKind::host || op.kind == NodeKind::child || op.kind == NodeKind::task;
  subjects_ = subjects;
  outline_.hash = hash;
  ++outline_.size;
}

[[gnu::hot]] void CallLog::add_change(Op& op, const ResourcePtr* owner, const Op* was) {
  if (change_count_ == changes_.size()) changes_.emplace_back();
  Change& change = changes_[change_count_];
  // It is not swapped, so that the caller's op keeps its room.
  Op& kept = change.op;
  kept.bindings.reserve(op.bindings.size());
  kept.start(op.kind, op.fields.size());
  std::memcpy(kept.fields.data(), op.fields.data(), op.fields.size());
  kept.device = op.device;
  kept.subject = op.subject;
  for (Binding& binding : op.bindings) kept.bindings.push_back(std::move(binding));
  if (owner != nullptr) (op.kind == NodeKind::task ? kept.bindings.end()[-1].source : kept.subject) = *owner;
  if (op.kind == NodeKind::task && was != nullptr) share_equal_objects(*was, kept);
  change.position = size();
  ++change_count_;
}

void CallLog::follow(std::span<const Link> preds, std::uint32_t first) {
  for (const Link link : preds) outline_.edges.push_back({size(), {first + link.from, link.kind}});
  if (preds.empty()) outline_.edges.push_back({size(), {first == 0 ? none : first - 1}});
}

void CallLog::rebase(GraphPtr graph) {
  // The graph has waited in the cache, so its records are fetched ahead, and then what they point to.
  constexpr std::uint32_t ahead = 6;
  const auto fetch = [](const auto* first, std::size_t count) {
    constexpr std::size_t line = 64;
    for (std::size_t at = 0; at < count * sizeof *first; at += line)
      __builtin_prefetch(reinterpret_cast<const std::byte*>(first) + at);
  };
  std::vector<std::pair<std::uint32_t, const Op*>> differing;
  differing.reserve(size());
  for_each([&](std::uint32_t position, const Op& op) {
    if (position + 2 * ahead < size()) fetch(&(*graph)[position + 2 * ahead].op, 1);
    if (position + ahead < size()) {
      const Op& later = (*graph)[position + ahead].op;
      fetch(later.bindings.data(), later.bindings.size());
      fetch(later.fields.data(), 1);
    }
    if (!same_call((*graph)[position].op, op)) differing.emplace_back(position, &op);
  });
  std::vector<Change> changes;
  changes.reserve(differing.size());
  for (const auto& [position, op] : differing) changes.push_back({position, *op});

  if (changes_.size() < changes.size()) changes_.resize(changes.size());
  for (Change& change : std::span{changes_.data(), change_count_}) make_blank(change.op);
  std::ranges::move(changes, changes_.begin());
  change_count_ = changes.size();
  base_ = std::move(graph);
  base_size_ = size();
}

bool CallLog::fits_base() const noexcept {
  return base_ && base_size_ == size() && std::ranges::all_of(changes(), [&](const Change& change) {
           return change.op.kind == (*base_)[change.position].op.kind && change.op.kind != NodeKind::child;
         });
}

bool CallLog::keeps_accesses() const {
  bool symbolic = false;
  for_each([&](std::uint32_t, const Op& op) { symbolic = symbolic || op.symbolic(); });
  return !symbolic && std::ranges::all_of(changes(), [&](const Change& change) {
    const Op& was = (*base_)[change.position].op;
    if (has_unknown_reach(was) || has_unknown_reach(change.op))
      return has_unknown_reach(was) && has_unknown_reach(change.op);
    return was.kind == NodeKind::kernel && same_frame(was, change.op);
  });
}

std::size_t CallLog::other_work() const noexcept {
  return static_cast<std::size_t>(std::ranges::count_if(changes(), [&](const Change& change) {
    return change.op.kind == NodeKind::task ||
           (change.op.kind == NodeKind::kernel && change.op.subject != (*base_)[change.position].op.subject);
  }));
}

[[gnu::hot]] void CallLog::exchange(Rebinding rebinding) noexcept {
  for (Change& change : std::span{changes_.data(), change_count_}) {
    const Op& was = (*base_)[change.position].op;
    const bool reframed = !same_frame(was, change.op) || was.device != change.op.device;
    const bool arguments =
        only_arguments_differ(was, change.op) && (!reframed || rebinding == Rebinding::is_bytes);
    Op& op = (arguments ? base_->edit_arguments(change.position) : base_->edit(change.position)).op;
    if (reframed) {
      Leases::settle(change.op);
      std::swap(op, change.op);
    } else {
      swap_bytes(op.fields.data(), change.op.fields.data(), op.fields.size());
    }
  }
}

GraphPtr CallLog::describe(std::span<const CallEdge> edges) const {
  auto graph = std::make_shared<Graph>();
  auto edge = edges.begin();
  for_each([&](std::uint32_t position, const Op& op) {
    std::vector<GraphPtr> bodies;
    if (op.kind == NodeKind::child) bodies.push_back(clone(*as<Embedded>(op.subject).copy));
    Op kept = op;
    Leases::settle(kept);
    graph->add(std::move(kept), std::move(bodies));
    if (position > 0 && (edge == edges.end() || edge->to != position)) graph->connect(position - 1, position);
    for (; edge != edges.end() && edge->to == position; ++edge) {
      if (edge->link.from != none) graph->connect(edge->link.from, position, edge->link.kind);
    }
  });
  return graph;
}

std::vector<CallEdge> CallLog::edges_by_data() const {
  const GraphDef ordered;
  Graph& graph = *Internals::graph(ordered);
  auto edge = outline_.edges.begin();
  std::uint32_t barrier = none;
  for_each([&](std::uint32_t position, const Op& op) {
    const bool placed = edge != outline_.edges.end() && edge->to == position;
    const bool unknown = placed || has_unknown_reach(op);
    // Only the edges that a barrier is given matter, and its own must be between kernels if they were.
    graph.add(unknown && op.kind != NodeKind::kernel ? Op{NodeKind::empty} : Op{op});
    if (unknown) graph.edit(position).op.bindings.resize(0);
    for (; edge != outline_.edges.end() && edge->to == position; ++edge)
      graph.connect(edge->link.from, position, edge->link.kind);
    if (!placed && barrier != none && (!unknown || barrier + 1 == position)) graph.connect(barrier, position);
    for (std::uint32_t before = barrier + 1; unknown && !placed && before < position; ++before)
      graph.connect(before, position);
    if (unknown) barrier = position;
  });
  ordered.order_by_data();

  std::vector<CallEdge> edges;
  for (std::uint32_t position = 0; position < size(); ++position) {
    if (graph.topology().in(position).size == 0) edges.push_back({position, {none}});
    graph.topology().for_each_in(
        position, [&](const EdgeRecord& in) { edges.push_back({position, {in.from, in.kind}}); });
  }
  return edges;
}

bool owns_resources(const Graph& calls) noexcept {
  bool owns = false;
  calls.for_each_node([&](std::uint32_t, const NodeRecord& record) {
    const Op& op = record.op;
    // What a kernel takes by value is trivially destructible.
    const auto is_object = [](const Binding& binding) {
      return binding.form == Binding::Form::object && !is_setting(binding);
    };
    owns = owns || op.symbolic() ||
           (op.kind != NodeKind::kernel &&
            (op.subject.use_count() > 0 || std::ranges::any_of(op.bindings, is_object)));
  });
  return owns;
}

}  // namespace cudag::detail
