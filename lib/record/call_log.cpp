#include "record/call_log.hpp"

#include "kernels/launch_attributes.hpp"
#include "kinds/comparison.hpp"
#include "order/order_by_data.hpp"
#include "record/alignment.hpp"

namespace cudag::detail {
namespace {

/// The captures that were made with an object are remembered for as long as it lives.
void share_equal_objects(const Op& was, Op& now) noexcept try {
  for (std::size_t i = 0; i < std::min(was.bindings.size(), now.bindings.size()); ++i) {
    const Binding& before = was.bindings[i];
    if (before.form == Binding::Form::object && now.bindings[i].source->same_as(*before.source))
      now.bindings[i].source = before.source;
  }
} catch (...) {  // NOLINT(bugprone-empty-catch): a user's `==` has thrown, and sharing is optional.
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

Op op_of(const Work& call) {
  Op op = *call.op;
  std::memcpy(op.fields.data(), call.fields, op.fields.size());
  return op;
}

[[gnu::hot]] void CallLog::Changes::add_fields(std::uint32_t position, const Op& was,
                                               const std::byte* fields) {
  const std::size_t end = byte_count + was.fields.size();
  if (end > bytes.size()) bytes.resize(2 * end);
  const Change::Form form =
      only_arguments_differ(was, fields) ? Change::Form::arguments : Change::Form::fields;
  std::memcpy(&bytes[byte_count], fields, was.fields.size());
  // Fill the `Change` in place: copying it after narrow stores stalls store forwarding.
  Change& change = list.emplace_back();
  change.position = position;
  change.form = form;
  change.at = byte_count;
  byte_count = end;
}

Op& CallLog::Changes::blank_op() {
  if (list.size() == list.capacity()) list.reserve(2 * list.size() + 1);
  return op_count < ops.size() ? ops[op_count] : ops.emplace_back();
}

void CallLog::Changes::add_op(std::uint32_t position) {
  list.push_back({position, Change::Form::op, op_count++});
}

void CallLog::Changes::truncate(std::uint32_t position) noexcept {
  if (position == 0 && op_count == 0) {
    list.clear();
    byte_count = 0;
  }
  for (; !list.empty() && list.back().position >= position; list.pop_back()) {
    if (list.back().whole()) {
      make_blank(ops[--op_count]);
    } else {
      byte_count = list.back().at;
    }
  }
}

void CallLog::restart(CallGraphPtr expected) noexcept {
  truncate({});
  anew_.truncate(0);
  host_work_ = operands_ = needs_exec_ = false;
  base_ = std::move(expected);
  base_size_ = base_ ? base_->size() : 0;
}

void CallLog::truncate(Mark before) noexcept {
  changes_.truncate(before.size);
  while (!outline_.edges.empty() && outline_.edges.back().to >= before.size) outline_.edges.pop_back();
  task_count_ = before.tasks;
  subjects_ = before.subjects;
  outline_.hash = before.hash;
  outline_.size = before.size;
}

[[gnu::hot]] void CallLog::add(Op& op, const ResourcePtr* owner) {
  const Work call{&op, op.fields.data()};
  const Op* was = expected();
  const NativeAttributes* attributes = op.kind == NodeKind::kernel ? NativeAttributes::of(op) : nullptr;
  needs_exec_ = needs_exec_ || op.symbolic() || op.device != Op::inherited_device ||
                (attributes != nullptr && attributes->green_context != nullptr);
  if (was != nullptr && same_but_for_fields(*was, op)) {
    if (std::memcmp(was->fields.data(), call.fields, op.fields.size()) != 0)
      changes_.add_fields(size(), *was, call.fields);
  } else if (was == nullptr || !same_call(*was, call)) {
    add_change(op, owner, was);
  }
  if (op.kind == NodeKind::kernel) return count_kernel(call);
  outline_.hash = with_topology(outline_.hash, call);
  if (op.kind == NodeKind::child) outline_.hash = mixed(outline_.hash, as<Embedded>(op.subject).topology);
  task_count_ += op.kind == NodeKind::task ? 1 : 0;
  host_work_ =
      host_work_ || op.kind == NodeKind::host || op.kind == NodeKind::child || op.kind == NodeKind::task;
  operands_ = true;
  ++outline_.size;
}

[[gnu::hot]] void CallLog::add_change(Op& op, const ResourcePtr* owner, const Op* was) {
  // The op is copied, not swapped, so that the caller's op keeps its storage.
  Op& kept = changes_.blank_op();
  kept.bindings.reserve(op.bindings.size());
  kept.start(op.kind, op.fields.size());
  std::memcpy(kept.fields.data(), op.fields.data(), op.fields.size());
  kept.device = op.device;
  kept.subject = op.subject;
  for (Binding& binding : op.bindings) kept.bindings.push_back(std::move(binding));
  if (owner != nullptr) (op.kind == NodeKind::task ? kept.bindings.end()[-1].source : kept.subject) = *owner;
  if (op.kind == NodeKind::task && was != nullptr) share_equal_objects(*was, kept);
  changes_.add_op(size());
}

void CallLog::follow(std::span<const Link> preds, std::uint32_t first) {
  // Branches may wait for each other, and a stream would run them one after another.
  needs_exec_ = needs_exec_ || preds.size() != 1 || first + preds[0].from + 1 != size() ||
                preds[0].kind == EdgeKind::launch_completion;
  for (const Link link : preds) outline_.edges.push_back({size(), {first + link.from, link.kind}});
  if (preds.empty()) outline_.edges.push_back({size(), {first == 0 ? none : first - 1}});
}

void CallLog::compare_anew(const Op& was, std::uint32_t position, const Work& call) {
  if (same_call(was, call)) return;
  if (same_but_for_fields(was, *call.op)) return anew_.add_fields(position, was, call.fields);
  anew_.blank_op() = op_of(call);
  anew_.add_op(position);
}

void CallLog::take_base(CallGraphPtr model) noexcept {
  std::swap(changes_, anew_);
  anew_.truncate(0);
  base_ = std::move(model);
  base_size_ = size();
}

void CallLog::rebase(CallGraphPtr model) {
  // The model has waited in the cache, so its records are fetched ahead, and then what they point to.
  constexpr std::uint32_t ahead = 6;
  const auto fetch = [](const auto* first, std::size_t count) {
    constexpr std::size_t line = 64;
    for (std::size_t at = 0; at < count * sizeof *first; at += line)
      __builtin_prefetch(reinterpret_cast<const std::byte*>(first) + at);
  };
  for_each([&](std::uint32_t position, const Work& call) {
    if (position + 2 * ahead < size()) fetch(&(*model)[position + 2 * ahead], 1);
    if (position + ahead < size()) {
      const Op& later = (*model)[position + ahead];
      fetch(later.bindings.data(), later.bindings.size());
      fetch(later.fields.data(), later.fields.size());
    }
    compare_anew((*model)[position], position, call);
  });
  take_base(std::move(model));
}

std::optional<Splice> CallLog::rebase_by_splice(CallGraphPtr model) {
  std::vector<Work> calls;
  calls.reserve(size());
  for_each([&](std::uint32_t, const Work& call) { calls.push_back(call); });
  std::optional<Alignment> alignment = align(*model, calls);
  if (!alignment) return std::nullopt;
  Splice splice{std::move(alignment->origins), {}};
  for (const std::uint32_t position : alignment->doubtful)
    compare_anew((*model)[splice.origins[position]], position, calls[position]);
  for (std::uint32_t position = 0; position < size(); ++position) {
    if (splice.origins[position] == none) splice.added.push_back(op_of(calls[position]));
  }
  take_base(std::move(model));
  return splice;
}

bool CallLog::fits_base() const noexcept {
  if (!base_ || base_size_ != size()) return false;
  return changes_.op_count == 0 || std::ranges::all_of(changes_.list, [&](const Change& change) {
           const NodeKind kind = call_of(change).op->kind;
           return kind == (*base_)[change.position].kind && kind != NodeKind::child;
         });
}

bool CallLog::keeps_accesses() const {
  bool symbolic = false;
  for_each([&](std::uint32_t, const Work& call) { symbolic = symbolic || call.op->symbolic(); });
  return !symbolic && std::ranges::all_of(changes_.list, [&](const Change& change) {
    const Op& was = (*base_)[change.position];
    // New fields may hold a raw pointer in the place of a null one.
    const Op now = op_of(call_of(change));
    if (has_unknown_reach(was) || has_unknown_reach(now))
      return has_unknown_reach(was) && has_unknown_reach(now);
    return was.kind == NodeKind::kernel && !change.whole();
  });
}

std::size_t CallLog::other_work(std::size_t per_task) const noexcept {
  std::size_t count = 0;
  for (const Change& change : changes_.list) {
    const Op& op = *call_of(change).op;
    if (op.kind == NodeKind::task) count += per_task;
    if (op.kind == NodeKind::kernel && op.subject != (*base_)[change.position].subject) ++count;
  }
  return count;
}

[[gnu::hot]] void CallLog::exchange(Rebinding rebinding) noexcept {
  constexpr std::size_t ahead = 8;
  const std::span<const Change> list = changes_.list;
  for (std::size_t i = 0; i < list.size(); ++i) {
    if (i + ahead < list.size()) base_->prefetch(list[i + ahead].position);
    const auto [position, form, at] = list[i];
    switch (form) {
      case Change::Form::arguments:
        base_->swap_arguments(position, &changes_.bytes[at]);
        break;
      case Change::Form::fields:
        base_->swap_fields(position, &changes_.bytes[at]);
        break;
      case Change::Form::op:
        base_->swap_op(position, changes_.ops[at], rebinding);
        break;
    }
  }
}

CallGraphPtr CallLog::describe(std::span<const CallEdge> edges) const {
  auto model = std::make_shared<CallGraph>();
  for_each([&](std::uint32_t, const Work& call) { model->append(op_of(call), edges); });
  return model;
}

std::vector<CallEdge> CallLog::edges_by_data() const {
  const GraphDef ordered;
  Graph& graph = *Internals::graph(ordered);
  auto edge = outline_.edges.begin();
  std::uint32_t barrier = none;
  for_each([&](std::uint32_t position, const Work& call) {
    Op op = op_of(call);
    const bool placed = edge != outline_.edges.end() && edge->to == position;
    const bool unknown = placed || has_unknown_reach(op);
    // Only the edges that a barrier is given matter, and its own must be between kernels if they were.
    graph.add(unknown && op.kind != NodeKind::kernel ? Op{NodeKind::empty} : std::move(op));
    if (unknown) graph.edit(position).op.bindings.resize(0);
    for (; edge != outline_.edges.end() && edge->to == position; ++edge)
      graph.connect(edge->link.from, position, edge->link.kind);
    if (!placed && barrier != none && (!unknown || barrier + 1 == position)) graph.connect(barrier, position);
    for (std::uint32_t before = barrier + 1; unknown && !placed && before < position; ++before)
      graph.connect(before, position);
    if (unknown) barrier = position;
  });
  order_by_data(graph, UnknownAccesses::ignored);

  std::vector<CallEdge> edges;
  for (std::uint32_t position = 0; position < size(); ++position) {
    if (graph.topology().in(position).size == 0) edges.push_back({position, {none}});
    graph.topology().for_each_in(
        position, [&](const EdgeRecord& in) { edges.push_back({position, {in.from, in.kind}}); });
  }
  return edges;
}

}  // namespace cudag::detail
