// The members of `StepWriter` that capture stream code, and add what it has queued.

#include "capture/native_addresses.hpp"
#include "capture/read_node.hpp"
#include "capture/stream_capture.hpp"
#include "kinds/fields.hpp"
#include "record/step_writer.hpp"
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

/// What a captured function owns, and the copies that it got of its arguments. Null if there is neither.
std::shared_ptr<const void> owner_of_objects(const Op& call, std::shared_ptr<const void> copies) {
  if (!as<StreamRoutine>(call.subject).owns_objects) return copies;
  return std::make_shared<std::pair<ResourcePtr, std::shared_ptr<const void>>>(call.subject,
                                                                               std::move(copies));
}

Captured new_captured() { return {std::make_shared<NativeOwner>(), {}, {}}; }

std::uint64_t outline_hash(const CaptureSummary& summary, std::size_t diverted) noexcept {
  std::uint64_t hash = diverted;
  for (const std::uint32_t word : summary.outline) hash = mixed(hash, word);
  return hash;
}

}  // namespace

std::size_t StepWriter::cut_weight(std::size_t cuts) const noexcept {
  if (adaptive_->needs_execs()) return SIZE_MAX;
  if (!adaptive_->policy.steps_recur())
    return cuts == 0 ? threshold::longest_chain : threshold::calls_per_batch;
  return std::min((cuts + 1) * threshold::first_cut_weight, threshold::largest_cut_weight);
}

bool StepWriter::capture(const Op& call, std::optional<CUstream> stream, const CaptureOptions& options,
                         std::uintptr_t frame, CaptureHooks hooks) {
  const ContextScope context{device_};
  place_first_capture();
  functions_.look_again();
  Bytes scratch;
  const Work work = resolve(call, WithoutExec{}, scratch);
  std::shared_ptr<const void> objects;  // These must outlast the captured graph.
  OwnedGraph graph;
  const Resource& function = *call.subject;
  graph_uses_.begin_capture(typeid(function));
  InterceptedCapture intercepted{diverted_, graph_uses_, stream, options_.optimize,
                                 options.pageable_sources ? nullptr : std::move(hooks.before_snapshot)};
  std::size_t cuts = 0;
  CaptureOptions last = options;
  try {
    StreamCapture capture{device_, stream, options};
    const auto start = [&] { intercepted.start(*(capturing_ = capture.stream()), capture.id()); };
    const auto launch_section = [&] {
      capturing_.reset();
      try {
        add_section(capture.end(), nullptr, intercepted, last, address(__builtin_frame_address(0)));
        hooks.launch();
      } catch (...) {
        capture.begin();  // The function goes on, and its work must be dropped.
        throw;
      }
    };
    // The device runs the work so far while the rest is being captured.
    const auto cut = [&] {
      launch_section();
      capture.begin();
      start();
      return cut_weight(++cuts);
    };
    const auto leave = [&] {
      last.allow_empty = true;
      launch_section();
      hooks.go_direct();
    };
    if (hooks.launch) intercepted.cut_at(cut_weight(0), std::ref(cut));
    if (hooks.launch && !adaptive_->needs_execs()) intercepted.leave_by(std::ref(leave), options.mode);
    start();
    objects = owner_of_objects(call, capture.run(as<StreamRoutine>(call.subject), work));
    if (intercepted.was_left()) {
      if (objects) keep_alive_.hold(objects);
      capture.refuse_unread_error();
      return false;
    }
    graph = capture.end();
    capturing_.reset();
  } catch (...) {
    capturing_.reset();
    throw;
  }
  if (cuts > 0 && objects) keep_alive_.hold(objects);
  last.allow_empty = options.allow_empty || cuts > 0;
  return add_section(std::move(graph), objects, intercepted, last, frame);
}

/// A library may have tied objects that the launches need to the graph, so it is released after them. Graphs
/// are released in groups, which costs a short step much less than releasing each.
void StepWriter::keep_empty_graph(OwnedGraph graph) {
  if (!empty_graphs_ || empty_graphs_->size() == threshold::empty_graphs_per_release) {
    empty_graphs_ = std::make_shared<std::vector<OwnedGraph>>();
    empty_graphs_->reserve(threshold::empty_graphs_per_release);
  }
  keep_alive_.hold(empty_graphs_);
  empty_graphs_->push_back(std::move(graph));
  has_empty_graph_ = true;
}

bool StepWriter::add_section(OwnedGraph graph, const std::shared_ptr<const void>& objects,
                             const InterceptedCapture& intercepted, const CaptureOptions& options,
                             std::uintptr_t frame) {
  intercepted.check();
  diverted_count_ += diverted_.size();
  if (adaptive_ != nullptr) adaptive_->step.diverted += diverted_.size();
  if (diverted_.size() > 0 && !objects && !intercepted.was_exposed() && !intercepted.owned() &&
      !options_.order_by_data && node_count_of(graph.get()) == 0) {
    keep_empty_graph(std::move(graph));
    add_diverted();
    return false;
  }
  Captured captured = new_captured();
  captured.owner->copies = objects;
  captured.owner->graph = std::move(graph);
  const CaptureModeScope relaxed{CU_STREAM_CAPTURE_MODE_RELAXED};
  diverted_.order_after_exposed(captured.owner->graph.get());
  CaptureSummary& summary = captured.summary;
  summary.take(captured.owner->graph.get(), device_);
  check_captured(summary, intercepted.snapshots(), options, frame);
  const bool uses_events = summary.records_events || summary.waits_for_events;
  captured_count_ += summary.kernels;
  if (adaptive_ != nullptr) {
    adaptive_->step.captured += summary.nodes.size();
    // Outside a capture, external events and conditional nodes are errors, and a capture cannot free what was
    // allocated there.
    // A function that leaves its capture frees outside it what it has allocated so far.
    const bool has_obstacle =
        summary.obstacle != nullptr && (!intercepted.was_left() || summary.outliving.empty());
    if (uses_events || intercepted.was_exposed() || has_obstacle || summary.frees_others)
      adaptive_->step.needs_capture = true;
  }
  if (summary.nodes.empty() && diverted_.size() == 0) {
    if (!options.allow_empty) refuse_empty_capture();
    return false;
  }
  if (intercepted.owned()) keep_alive_.hold(intercepted.owned());
  // cudag-intercept sees the frees of a program whose launches it diverts, so those need no note.
  if (options_.watch_stream) {
    captured.kernels = for_each_native_address(summary.nodes, device_, functions_, [&](std::uintptr_t at) {
      if (!summary.is_allocated_here(at)) raw_.note(at);
    });
  }
  // Code after the capture may wait for an event, record it again or destroy it, and may read pageable
  // memory.
  const bool is_due =
      (uses_events && options_.watch_stream) || (adaptive_ != nullptr && !summary.pageable_targets.empty());
  std::vector<ReadBack> read_backs = options_.optimize ? stage_read_backs(captured) : std::vector<ReadBack>{};
  if (adaptive_ == nullptr && parts_.all().empty() && diverted_.size() == 0 &&
      !(options_.optimize && summary.has_host_copies)) {
    first_capture_ = std::move(captured);
    return is_due;
  }
  add_captured(std::move(captured));
  if (!read_backs.empty()) {
    parts_.all().back().read_backs = std::move(read_backs);
    calls_ = nullptr;
  }
  return is_due;
}

LaunchRelay::Open StepWriter::relay(CUstream stream) {
  const ContextScope context{device_};
  functions_.look_again();
  if (!relay_) relay_.emplace(device_, checks_, *adaptive_);
  return {*relay_, stream};
}

std::shared_ptr<Replay> StepWriter::capture_to_replay(const Op& call, std::optional<CUstream> stream,
                                                      const CaptureOptions& options, std::uintptr_t frame) {
  const ContextScope context{device_};
  place_first_capture();
  functions_.look_again();
  Captured captured = new_captured();
  StreamCapture capture{device_, stream, options};
  captured.owner->copies = capture.run(as<StreamRoutine>(call.subject), {&call, call.fields.data()});
  captured.owner->graph = capture.end();

  const CaptureModeScope relaxed{CU_STREAM_CAPTURE_MODE_RELAXED};
  CUgraph graph = captured.owner->graph.get();
  CaptureSummary& summary = captured.summary;
  summary.take(graph, device_);
  check_captured(summary, {}, options, frame);
  if (!summary.outliving.empty() || summary.frees_others) {
    fail(Errc::capture,
         "the work cannot be replayed, since it leaves memory allocated or frees memory from before: ",
         "free what it allocates within the function, or use capture");
  }
  captured_count_ += summary.kernels;
  std::vector<std::uintptr_t> addresses;
  if (adaptive_ == nullptr && options_.watch_stream) {
    for_each_native_address(summary.nodes, device_, functions_, [&](std::uintptr_t at) {
      if (!summary.is_allocated_here(at)) addresses.push_back(at);
    });
    std::ranges::sort(addresses);
    addresses.erase(std::ranges::unique(addresses).begin(), addresses.end());
  }
  if (options_.optimize) captured.replaced = replace_transfers(graph, summary, device_, priority_);
  CapturedExec exec{graph, device_};
  return std::make_shared<Replay>(Replay{std::move(captured), std::move(exec), std::move(addresses)});
}

/// Refuses captured work that would not do at `submit` what it does in a stream.
void StepWriter::check_captured(const CaptureSummary& summary,
                                std::span<const InterceptedCapture::Snapshot> snapshots,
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

/// Redirects the copies to pageable memory to staged memory, if the capture ends with them and nothing else
/// in it can touch pageable memory.
std::vector<ReadBack> StepWriter::stage_read_backs(Captured& captured) {
  CaptureSummary& summary = captured.summary;
  const std::size_t count = summary.pageable_targets.size();
  if (count == 0 || count > summary.nodes.size() || summary.has_host_work() ||
      !summary.pageable_sources.empty() || summary.obstacle != nullptr || kernels_may_launch_graphs())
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
      // Stream capture gives a later node one edge from the end of a chain, whatever the chain's own edges
      // are.
      chain = chain && (i == 0 || (preds.size() == 1 && preds[0].from == i - 1));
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
  const bool is_small = summary.nodes.size() <= threshold::nodes_for_a_launch + diverted_.size();
  std::optional<std::uint64_t> work;
  bool is_refused = false;
  if (adaptive_ != nullptr && !(summary.readable && is_small)) {
    work = mixed(mixed(outline_hash(summary, diverted_.size()), captured.kernels), parts_.all().size());
    // Work that gets no exec is read, and sent to the stream.
    is_refused = !adaptive_->admission.admits(*work, summary.nodes.size() + diverted_.size()) &&
                 !adaptive_->needs_execs();
  }
  if (summary.readable && (is_small || is_refused) && add_as_calls(captured)) {
    if (is_refused) parts_.all().back().work = work;
    return;
  }
  if (diverted_.size() > 0) {
    diverted_.insert(captured.owner->graph.get(), summary.nodes);
    captured.summary.take(captured.owner->graph.get(), device_);
  }
  add_whole(std::move(captured));
  parts_.all().back().work = work;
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
      if (i > 0 && diverted_.overlaps(i))
        log.follow(std::array{Link{0, EdgeKind::programmatic}}, log.size() - 1);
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
    order = diverted_.order(nodes);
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

}  // namespace cudag::detail
