#include "record/step_writer.hpp"

#include "capture/native_addresses.hpp"
#include "capture/read_node.hpp"
#include "capture/stream_capture.hpp"
#include "graph/param_state.hpp"
#include "graph/views.hpp"
#include "kinds/fields.hpp"
#include "program/flatten.hpp"
#include "support/thresholds.hpp"

namespace cudag::detail {
namespace {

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

int priority_of(const Stream& stream) {
  int priority = 0;
  if (stream.location().is_host()) return priority;
  const DeviceScope scope{stream.location().device().ordinal()};
  cu::StreamGetPriority.quietly(Internals::raw(stream), &priority);
  return priority;
}

/// What a captured function owns, and the copies that it got of its arguments. Null if there is neither.
std::shared_ptr<const void> owner_of_objects(const Op& call, std::shared_ptr<const void> copies) {
  if (!as<StreamRoutine>(call.subject).owns_objects) return copies;
  return std::make_shared<std::pair<ResourcePtr, std::shared_ptr<const void>>>(call.subject,
                                                                               std::move(copies));
}

bool may_write_pageable(const StepPart& part, ByteRange bytes) {
  if (std::ranges::any_of(part.read_backs,
                          [&](const ReadBack& copy) { return copy.written().overlaps(bytes); }))
    return true;
  if (part.form == StepPart::Form::calls) return part.calls.has_host_work();
  if (part.form == StepPart::Form::captured) return part.captured.summary.may_write(bytes, SIZE_MAX);
  if (info(part.direct.kind).operands == 0) return part.direct.kind == NodeKind::host;
  Bytes scratch;
  const Region target = target_of(resolve(part.direct, WithoutExec{}, scratch));
  return bytes.overlaps({address(target.data), address(target.data) + extent(rows_of(target))}) &&
         is_pageable(target.data);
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
    part.read_backs.clear();
    part.exec = nullptr;
  }
}

StepWriter::StepWriter(const Stream& stream, const RecorderOptions& options, const StepExecCache& execs,
                       BufferKeepAlive& keep_alive, RawAllocations& raw)
    : options_{options},
      execs_{execs},
      keep_alive_{keep_alive},
      raw_{raw},
      device_{stream.location().is_host() ? -1 : stream.location().device().ordinal()},
      priority_{priority_of(stream)} {}

CallLog& StepWriter::open_calls() {
  place_first_capture();
  if (calls_ != nullptr) return *calls_;
  const std::size_t ordinal = parts_.all().size();
  CallLog& log = parts_.add(StepPart::Form::calls).calls;
  log.restart(execs_.expected(ordinal));
  calls_ = &log;
  return log;
}

void StepWriter::add_direct(Op& op, StepPart::Form form, const ResourcePtr* owner) {
  keep_alive_.keep(op);
  Op kept = op;
  BufferKeepAlive::settle(kept);
  kept.borrows = false;
  if (owner != nullptr) kept.subject = *owner;
  place_first_capture();
  calls_ = nullptr;
  parts_.add(form).direct = std::move(kept);
}

std::optional<ReadBack> StepWriter::stage_read_back(std::byte* target, std::size_t bytes) {
  constexpr std::size_t alignment = 16;
  if (bytes > threshold::staged_bytes - staged_) return std::nullopt;
  if (!staging_) staging_ = take_staging_block(threshold::staged_bytes);
  if (!staging_) return std::nullopt;
  keep_alive_.hold(staging_);
  const std::size_t at = std::exchange(staged_, (staged_ + bytes + alignment - 1) / alignment * alignment);
  return ReadBack{target, staging_.get() + at, bytes};
}

void StepWriter::add_read_back(Op& copy, const ReadBack& read_back) {
  // Read-backs that follow each other share one wait.
  if (calls_ == nullptr && !pending_parts().empty() && parts_.all().back().form == StepPart::Form::calls)
    calls_ = &parts_.all().back().calls;
  static_cast<void>(calls());
  std::vector<ReadBack>& read_backs = parts_.all().back().read_backs;
  try {
    read_backs.reserve(read_backs.size() + 1);
    add(copy);
  } catch (...) {
    calls_ = nullptr;
    throw;
  }
  read_backs.push_back(read_back);
  calls_ = nullptr;
}

/// Redirects the copies to pageable memory to staged memory, if the capture ends with them and nothing else
/// in it can touch pageable memory.
std::vector<ReadBack> StepWriter::stage_read_backs(Captured& captured) {
  CaptureSummary& summary = captured.summary;
  const std::size_t count = summary.pageable_targets.size();
  if (count == 0 || count > summary.nodes.size() || summary.has_host_work() ||
      !summary.pageable_sources.empty() || summary.obstacle != nullptr)
    return {};
  const std::size_t first = summary.nodes.size() - count;
  std::vector<ReadBack> read_backs;
  for (const CaptureSummary::PageableTarget& target : summary.pageable_targets) {
    if (target.node != first + read_backs.size() || !target.is_plain ||
        diverted_.any_follows(summary.nodes[target.node]))
      return {};
    const auto read_back =
        stage_read_back(pointer(target.bytes.begin), target.bytes.end - target.bytes.begin);
    if (!read_back) return {};
    read_backs.push_back(*read_back);
  }
  for (std::size_t i = 0; i < count; ++i)
    redirect_copy(summary.nodes[first + i], read_backs[i].staged, device_);
  summary.take(captured.owner->graph.get(), device_);
  return read_backs;
}

template <class Write>
void StepWriter::add_fragment(const Dag& dag, const Write& write) {
  if (dag.size() == 0) return;
  CallLog& log = calls();
  const auto add_join = [&] {
    make_blank(scratch_op_);
    scratch_op_.start(NodeKind::empty, 0);
    log.add(scratch_op_);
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
      make_blank(scratch_op_);
      const ResourcePtr& subject = write(i, scratch_op_);
      if (priority_ != 0) inherit_priority(scratch_op_);
      log.add(scratch_op_, &subject);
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

std::shared_ptr<Embedded> StepWriter::copy_to_embed(const GraphDef& graph) {
  // `embed` makes the copy, since it knows the limits.
  GraphPtr copy = Internals::graph(GraphDef{}.embed(graph).body());
  std::vector<Embedded::Replaced> params;
  std::unordered_map<const Resource*, ResourcePtr> replacements;
  const auto replace = [&](Op&, Binding& binding) {
    if (binding.source->sort() != Resource::Sort::param) return false;
    ResourcePtr& in_copy = replacements[binding.source.get()];
    if (!in_copy) params.push_back({binding.source, in_copy = private_params_.of(binding.source)});
    binding.source = in_copy;
    return true;
  };
  edit_param_users(*copy, [&](Op& op) { edit_leaves(op, replace); });
  return std::make_shared<Embedded>(*Internals::graph(graph), std::move(copy), std::move(params));
}

StepWriter::AddedChild StepWriter::add_child(const GraphDef& graph) {
  const Graph& original = *Internals::graph(graph);
  check_ready(original);
  CallLog& log = calls();
  const Op* expected = log.expected();
  make_blank(scratch_op_);
  scratch_op_.start(NodeKind::child, 0);

  bool changed = false;
  const auto serves = [&](const Embedded::Replaced& param) {
    const ResourcePtr users = param.original.lock();
    changed = changed || *as<ParamState>(users).value() != *as<ParamState>(param.in_copy).value();
    return private_params_.of(users) == param.in_copy;
  };
  if (expected != nullptr && expected->kind == NodeKind::child &&
      as<Embedded>(expected->subject).is_of(original) &&
      std::ranges::all_of(as<Embedded>(expected->subject).params, serves)) {
    scratch_op_.subject = immortal(*expected->subject);
  } else {
    scratch_op_.subject = copy_to_embed(graph);
    changed = true;
  }
  if (options_.refuse_hazards) as<Embedded>(scratch_op_.subject).refuse_hazards_of(original);
  const bool uses_events = as<Embedded>(scratch_op_.subject).uses_events;
  log.add(scratch_op_);
  return {changed, uses_events};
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

bool StepWriter::capture(const Op& call, std::optional<CUstream> stream, const CaptureOptions& options,
                         std::uintptr_t frame, std::function<void(ByteRange)> before_snapshot) {
  const ContextScope context{device_};
  place_first_capture();
  functions_.look_again();
  Bytes scratch;
  const Work work = resolve(call, WithoutExec{}, scratch);
  Captured captured{std::make_shared<NativeOwner>(), {}, {}};
  InterceptedCapture intercepted{diverted_, stream, options_.optimize,
                                 options.pageable_sources ? nullptr : std::move(before_snapshot)};
  try {
    StreamCapture capture{device_, stream, options};
    intercepted.start(*(capturing_ = capture.stream()), capture.id());
    captured.owner->copies = owner_of_objects(call, capture.run(as<StreamRoutine>(call.subject), work));
    captured.owner->graph = capture.end();
    capturing_.reset();
  } catch (...) {
    capturing_.reset();
    throw;
  }
  intercepted.check();

  const CaptureModeScope relaxed{CU_STREAM_CAPTURE_MODE_RELAXED};
  diverted_.order_after_exposed(captured.owner->graph.get());
  CaptureSummary& summary = captured.summary;
  summary.take(captured.owner->graph.get(), device_);
  check_captured(summary, intercepted, options, frame);
  if (summary.nodes.empty() && diverted_.size() == 0) {
    if (!options.allow_empty) refuse_empty_capture();
    return false;
  }
  if (intercepted.owned()) keep_alive_.hold(intercepted.owned());
  // cudag-intercept sees the frees of a program whose launches it diverts, so those need no note.
  if (options_.watch_stream) {
    for_each_native_address(summary.nodes, device_, functions_, [&](std::uintptr_t at) {
      if (!summary.is_allocated_here(at)) raw_.note(at);
    });
  }
  const bool uses_events = summary.records_events || summary.waits_for_events;
  std::vector<ReadBack> read_backs = options_.optimize ? stage_read_backs(captured) : std::vector<ReadBack>{};
  if (parts_.all().empty() && diverted_.size() == 0 && !(options_.optimize && summary.has_host_copies)) {
    first_capture_ = std::move(captured);
    return uses_events;
  }
  add_captured(std::move(captured));
  if (!read_backs.empty()) {
    parts_.all().back().read_backs = std::move(read_backs);
    calls_ = nullptr;
  }
  return uses_events;
}

/// Refuses captured work that would not do at `submit` what it does in a stream.
void StepWriter::check_captured(const CaptureSummary& summary, const InterceptedCapture& intercepted,
                                const CaptureOptions& options, std::uintptr_t frame) {
  const auto is_gone = [frame](std::uintptr_t at) { return is_dead_stack(at, frame); };
  if (std::ranges::any_of(summary.pageable_sources, is_gone) ||
      std::ranges::any_of(summary.pageable_targets, is_gone,
                          [](const auto& target) { return target.bytes.begin; }))
    refuse_dead_stack("an operand of a copy");
  // The driver would take the address for the host's, and crash.
  if (summary.copies_nowhere) {
    fail(Errc::capture,
         "the capture failed: it copies memory that is not allocated. If an earlier capture of this ",
         "step allocates it, submit in between, or make them one capture");
  }
  if (summary.records_events && options.mode == CaptureMode::relaxed)
    refuse_external_record("the relaxed mode would let a wait for it return at once");

  const std::span<const InterceptedCapture::Snapshot> snapshots = intercepted.snapshots();
  for (const std::uintptr_t source : summary.pageable_sources) {
    if (!options.pageable_sources &&
        std::ranges::count(snapshots, source, &InterceptedCapture::Snapshot::copy) == 0)
      refuse_pageable_source();
  }
  for (const InterceptedCapture::Snapshot& snapshot : snapshots) {
    if (!summary.may_write(snapshot.original, snapshot.nodes_before) && !may_write(snapshot.original) &&
        pending_writer_of(snapshot.original) == nullptr)
      continue;
    fail(Errc::capture, "the capture failed: it copies from pageable memory that earlier recorded work may ",
         "write, and that work has not run. Submit in between, or keep the data in a Buffer on Host{}");
  }
}

Footprint StepWriter::pending_footprint() {
  Footprint footprint;
  Bytes scratch;
  const auto add_call = [&](const Op& op) {
    if (op.kind == NodeKind::child) return footprint.add(*as<Embedded>(op.subject).copy);
    footprint.add(resolve(op, WithoutExec{}, scratch), WithoutExec{});
  };
  const auto add_native = [&](CUgraph graph) {
    footprint.add_kernels();
    footprint.add_unknown();
    const DeviceScope scope{device_};
    for_each_native_address(nodes_of(graph), device_, functions_,
                            [&](std::uintptr_t at) { footprint.add_raw_pointer(at); });
  };

  for (const StepPart& part : pending_parts()) {
    for (const ReadBack& read_back : part.read_backs) footprint.add_written(read_back.written());
    if (part.form == StepPart::Form::calls) {
      part.calls.for_each([&](std::uint32_t, const Work& call) { add_call(op_of(call)); });
    } else {
      part.form == StepPart::Form::captured ? add_native(part.captured.owner->graph.get())
                                            : add_call(part.direct);
    }
  }
  if (first_capture_.owner) add_native(first_capture_.owner->graph.get());
  if (!capturing_) return footprint;

  for (std::uint32_t i = 0; i < diverted_.size(); ++i) {
    Op launch;
    diverted_.write(i, launch);
    add_call(launch);
  }
  const DeviceScope scope{device_};
  CUstreamCaptureStatus status{};
  CUgraph open = nullptr;
  cu::StreamGetCaptureInfo(*capturing_, &status, nullptr, &open, nullptr, nullptr, nullptr);
  if (status == CU_STREAM_CAPTURE_STATUS_ACTIVE) add_native(open);
  return footprint;
}

bool StepWriter::may_write(ByteRange bytes) {
  const std::span<const StepPart> parts = parts_.all();
  // The last part may still gain calls.
  for (; sorted_ + 1 < parts.size(); ++sorted_) {
    if (may_write_pageable(parts[sorted_], {0, UINTPTR_MAX})) host_writers_.push_back(sorted_);
  }
  const auto part_may = [&](std::size_t position) { return may_write_pageable(parts[position], bytes); };
  if (std::ranges::any_of(host_writers_, part_may) || (sorted_ < parts.size() && part_may(sorted_)) ||
      (first_capture_.owner && first_capture_.summary.may_write(bytes, SIZE_MAX)))
    return true;
  if (device_ >= 0) return false;
  // On the host, a kernel can reach any memory too.
  const Footprint footprint = pending_footprint();
  return footprint.has_raw_pointers() || footprint.conflict_with({bytes, bytes}) != HostConflict::none;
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
  const CaptureSummary& summary = captured.summary;
  if (summary.readable && summary.nodes.size() <= threshold::nodes_for_a_launch + diverted_.size() &&
      add_as_calls(captured))
    return;
  if (diverted_.size() > 0) {
    diverted_.insert(captured.owner->graph.get(), summary.nodes);
    captured.summary.take(captured.owner->graph.get(), device_);
  }
  add_whole(std::move(captured));
}

void StepWriter::add_whole(Captured captured) {
  if (options_.optimize && !captured.summary.transfers.empty()) {
    const DeviceScope scope{device_};
    captured.replaced = replace_transfers(captured.owner->graph.get(), captured.summary, device_, priority_);
  }
  calls_ = nullptr;
  if (captured.owner->copies) keep_alive_.hold(captured.owner->copies);
  parts_.add(StepPart::Form::captured).captured = std::move(captured);
}

/// With no captured nodes among them the launches are a chain, and are compared as typed calls are.
[[gnu::hot]] void StepWriter::add_diverted() {
  CallLog& log = calls();
  const CallLog::Mark before = log.mark();
  try {
    for (std::uint32_t i = 0; i < diverted_.size(); ++i) {
      if (add_if_expected(diverted_.call(i))) continue;
      make_blank(scratch_op_);
      const ResourcePtr& subject = diverted_.write(i, scratch_op_);
      add(scratch_op_, &subject);
    }
  } catch (...) {
    log.truncate(before);
    throw;
  }
}

bool StepWriter::add_as_calls(const Captured& captured) {
  const std::vector<CUgraphNode>& nodes = captured.summary.nodes;
  if (nodes.empty() && !options_.order_by_data) {
    // The captured graph may have user objects that the launches need.
    keep_alive_.hold(captured.owner);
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
  keep_alive_.hold(captured.owner);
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
  sorted_ = finished_ = parts_.all().size();
  host_writers_.clear();
  return parts_;
}

void StepWriter::clear() noexcept {
  private_params_.next_step();
  parts_.clear();
  sorted_ = finished_ = staged_ = 0;
  host_writers_.clear();
  calls_ = nullptr;
  first_capture_.owner.reset();
  make_blank(scratch_op_);
}

}  // namespace cudag::detail
