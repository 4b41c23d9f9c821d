#include "exec/step_writer.hpp"

#include "backends/capture/read_node.hpp"
#include "backends/capture/stream_capture.hpp"
#include "kinds/fields.hpp"
#include "plan/flatten.hpp"

namespace cudag::detail {
namespace {

/// Reading this many nodes costs about as much as one more launch.
constexpr std::size_t nodes_for_a_launch = 24;

/// Copies a captured op into a blank one, without the owner of its capture.
const ResourcePtr& write_captured(const Op& captured, Op& op) {
  op.start(captured.kind, captured.fields.size());
  std::ranges::copy(captured.fields, op.fields.begin());
  op.device = captured.device;
  if (captured.subject) op.subject = immortal(*captured.subject);
  for (const Binding& binding : captured.bindings) {
    if (binding.form == Binding::Form::object) op.bindings.push_back(Binding{binding});
  }
  return captured.subject;
}

}  // namespace

StepPart& StepParts::add(StepPart::Form form) {
  if (count_ == parts_.size()) parts_.emplace_back();
  parts_[count_].form = form;
  return parts_[count_++];
}

void StepParts::clear() noexcept {
  for (StepPart& part : std::span{parts_.data(), std::exchange(count_, 0)}) {
    part.settle();
    // On the release thread, this would slow the next capture by more than it saves.
    part.captured.owner.reset();
    make_blank(part.direct);
    part.known = nullptr;
  }
}

StepWriter::StepWriter(const Stream& stream, const RecorderOptions& options, const KnownParts& known,
                       Leases& leases)
    : options_{options},
      known_{known},
      leases_{leases},
      device_{stream.location().is_host() ? -1 : stream.location().device().ordinal()} {
  if (device_ < 0) return;
  const DeviceScope scope{device_};
  if (!is_capturing(Internals::raw(stream))) cu::StreamGetPriority(Internals::raw(stream), &priority_);
}

CallLog& StepWriter::open_calls() {
  place_first_capture();
  if (calls_ != nullptr) return *calls_;
  const std::size_t ordinal = parts_.all().size();
  CallLog& log = parts_.add(StepPart::Form::calls).calls;
  log.restart(known_.expected(ordinal));
  calls_ = &log;
  return log;
}

void StepWriter::add_direct(Op& op, StepPart::Form form, const ResourcePtr* owner) {
  leases_.lease(op);
  Op kept = op;
  Leases::settle(kept);
  kept.borrows = false;
  if (owner != nullptr) kept.subject = *owner;
  place_first_capture();
  calls_ = nullptr;
  parts_.add(form).direct = std::move(kept);
}

template <class Write>
void StepWriter::add_fragment(const Dag& dag, const Write& write) {
  if (dag.size() == 0) return;
  CallLog& log = calls();
  const auto add_join = [&] {
    make_blank(piece_);
    piece_.start(NodeKind::empty, 0);
    log.add(piece_);
  };
  const CallLog::Mark before = log.mark();
  try {
    // Where calls may overlap, the join waits for all of them, and the others say what they follow.
    if (options_.order_by_data) add_join();
    const std::uint32_t first = log.size();
    bool chain = true;
    for (std::uint32_t i = 0; i < dag.size(); ++i) {
      const std::span<const Link> preds = dag.preds(i);
      const bool next_in_line = i == 0 || (preds.size() == 1 && preds[0] == Link{i - 1});
      chain = chain && next_in_line;
      if (!next_in_line || options_.order_by_data) log.follow(preds, first);
      make_blank(piece_);
      const ResourcePtr& subject = write(i, piece_);
      if (priority_ != 0) inherit_priority(piece_);
      log.add(piece_, &subject);
    }
    if (chain) return;
    std::vector<bool> followed(dag.size());
    for (const Link link : dag.links)
      followed[link.from] = followed[link.from] || link.kind == EdgeKind::full;
    std::vector<Link> ends;
    for (std::uint32_t i = 0; i < dag.size(); ++i) {
      if (!followed[i]) ends.push_back({i});
    }
    if (ends.size() == 1) return;
    log.follow(ends, first);
    add_join();
  } catch (...) {
    log.truncate(before);
    throw;
  }
}

void StepWriter::add_child(const GraphDef& graph) {
  const Graph& original = *Internals::graph(graph);
  check_ready(original);
  CallLog& log = calls();
  const Op* expected = log.expected();
  make_blank(piece_);
  piece_.start(NodeKind::child, 0);
  if (expected != nullptr && expected->kind == NodeKind::child &&
      as<Embedded>(expected->subject).is_of(original)) {
    piece_.subject = immortal(*expected->subject);
  } else {
    // `embed` makes the copy, since it knows the limits.
    piece_.subject =
        std::make_shared<Embedded>(original, GraphPtr{Internals::graph(GraphDef{}.embed(graph).body())});
  }
  log.add(piece_);
}

/// Captured kernels have their stream's priority. Beside those, a kernel without one would be the least
/// urgent.
void StepWriter::inherit_priority(Op& op) const noexcept {
  if (op.kind == NodeKind::kernel && !op.symbolic()) inherit_priority(op.fields.data());
}

void StepWriter::inherit_priority(std::byte* kernel_fields) const noexcept {
  std::byte* own = kernel_fields + offsetof(LaunchFields, priority);
  if (load<std::int32_t>(own) == 0) store(own, priority_);
}

void StepWriter::capture(const Work& call, std::optional<CUstream> stream, const CaptureOptions& options,
                         std::uintptr_t frame) {
  const ContextScope context{device_};
  place_first_capture();
  functions_.look_again();
  Captured captured{std::make_shared<NativeOwner>(), {}};
  {
    DivertedLaunches::Scope diverting{diverted_, stream};
    StreamCapture capture{device_, stream, options.mode, options.checked};
    diverting.start(capture.stream());
    captured.owner->copies = capture.run(as<StreamRoutine>(call.op->subject), call);
    captured.owner->graph = capture.end();
  }
  const CaptureModeScope relaxed{CU_STREAM_CAPTURE_MODE_RELAXED};
  captured.survey.take(captured.owner->graph.get(), device_);
  if (std::ranges::any_of(captured.survey.pageable,
                          [frame](std::uintptr_t at) { return is_dead_stack(at, frame); }))
    refuse_dead_stack("an operand of a copy");
  // The driver would take the address for the host's, and crash.
  if (captured.survey.copies_nowhere) {
    fail(Errc::capture,
         "the capture failed: it copies memory that is not allocated. If an earlier capture of this ",
         "step allocates it, submit in between, or make them one capture");
  }
  if (captured.survey.pageable_source) check_pageable_source(options_);
  if (captured.survey.nodes.empty() && diverted_.size() == 0) {
    if (!options.allow_empty) refuse_empty_capture();
    return;
  }
  if (parts_.all().empty() && diverted_.size() == 0) {
    first_capture_ = std::move(captured);
  } else {
    add_captured(std::move(captured));
  }
}

void StepWriter::place_first_capture() {
  if (!first_capture_.owner) return;
  const DeviceScope scope{device_};
  Captured captured = std::exchange(first_capture_, {});
  try {
    add_captured(captured);
  } catch (...) {
    clear();
    first_capture_ = std::move(captured);
    throw;
  }
}

void StepWriter::add_captured(Captured captured) {
  // A launch that goes into the driver's graph costs about as much as a node that is read from it.
  const Survey& survey = captured.survey;
  if (survey.readable && survey.nodes.size() <= nodes_for_a_launch + diverted_.size() &&
      add_as_calls(captured))
    return;
  if (diverted_.size() > 0) {
    diverted_.insert(captured.owner->graph.get(), survey.nodes, priority_);
    captured.survey.take(captured.owner->graph.get(), device_);
  }
  add_whole(std::move(captured));
}

void StepWriter::add_whole(Captured captured) {
  calls_ = nullptr;
  if (captured.owner->copies) leases_.hold(captured.owner->copies);
  parts_.add(StepPart::Form::captured).captured = std::move(captured);
}

/// With no captured nodes among them the launches are a chain, and are compared as typed calls are.
[[gnu::hot]] void StepWriter::add_diverted() {
  CallLog& log = calls();
  const CallLog::Mark before = log.mark();
  try {
    for (std::uint32_t i = 0; i < diverted_.size(); ++i) {
      if (add_if_expected(diverted_.call(i))) continue;
      make_blank(piece_);
      const ResourcePtr& subject = diverted_.write(i, piece_);
      add(piece_, &subject);
    }
  } catch (...) {
    log.truncate(before);
    throw;
  }
}

bool StepWriter::add_as_calls(const Captured& captured) {
  const std::vector<CUgraphNode>& nodes = captured.survey.nodes;
  if (nodes.empty() && !options_.order_by_data) {
    // It may have user objects that the launches need.
    leases_.hold(captured.owner);
    add_diverted();
    return true;
  }
  std::vector<Op> ops;
  DivertedLaunches::Order order;
  try {
    Placeholders none_given{device_};
    NodeReader reader{device_, none_given, functions_};
    ops.reserve(nodes.size());
    for (CUgraphNode node : nodes) reader.read(node, ops);
    order = diverted_.order(captured.owner->graph.get(), nodes);
  } catch (const Error& error) {
    if (error.code() == Errc::unsupported) return false;
    throw;
  }
  leases_.hold(captured.owner);
  add_fragment(order.dag, [&](std::uint32_t position, Op& op) -> const ResourcePtr& {
    const std::uint32_t vertex = order.vertices[position];
    if (vertex >= ops.size()) return diverted_.write(vertex - static_cast<std::uint32_t>(ops.size()), op);
    return write_captured(ops[vertex], op);
  });
  return true;
}

StepParts& StepWriter::finish() {
  if (first_capture_.owner) add_whole(std::exchange(first_capture_, {}));
  calls_ = nullptr;
  return parts_;
}

void StepWriter::clear() noexcept {
  parts_.clear();
  calls_ = nullptr;
  first_capture_.owner.reset();
  make_blank(piece_);
}

}  // namespace cudag::detail
