#include <cstdio>
#include <exception>

#include "backends/backends.hpp"
#include "capture/stream_capture.hpp"
#include "driver/reaper.hpp"
#include "driver/stream_state.hpp"
#include "graph/live_node.hpp"
#include "kinds/fields.hpp"
#include "kinds/launch_config.hpp"
#include "memory/memory.hpp"
#include "record/recorded_memory.hpp"
#include "record/step_graph.hpp"
#include "record/step_launcher.hpp"
#include "record/step_writer.hpp"
#include "record/task_state.hpp"
#include "support/checked.hpp"
#include "support/nvtx.hpp"

namespace cudag {
namespace detail {

namespace {

bool is_buffer(const Op& op, Site operand) noexcept {
  return std::ranges::any_of(op.bindings, [&](const Binding& binding) {
    return binding.argument == operand.argument && binding.source->sort() != Resource::Sort::other;
  });
}

/// Whether no device knows the memory of an operand.
bool may_be_pageable(const Op& op, Site operand) {
  bool pageable = false;
  for (const Binding& binding : op.bindings) {
    if (binding.argument != operand.argument) continue;
    for_each_leaf(binding, [&](const Binding& leaf) {
      pageable = pageable || (leaf.source->sort() == Resource::Sort::memory &&
                              as<Memory>(leaf.source).type == Memory::Type::pageable);
    });
  }
  const auto region = load<Region>(&op.fields[operand.position]);
  return is_buffer(op, operand) ? pageable : region.bytes > 0 && allocation_id(region.data) == 0;
}

bool takes_pageable_memory(const Op& op) {
  const int operands = info(op.kind).operands;
  return (operands > 0 && may_be_pageable(op, target_site)) ||
         (operands > 1 && may_be_pageable(op, source_site));
}

}  // namespace

/// What a `Recorder` holds.
class Recording final : public PendingStep {
 public:
  Recording(const Stream& recorded, const RecorderOptions& options)
      : PendingStep{recorded}, location_{recorded.location()}, options_{options}, backend_{make_backend()} {
    options_.checked = is_checked(options);
    start_reaper();
  }

  ~Recording() {
    if (std::uncaught_exceptions() <= exceptions_ && (writer_.has_pending() || failure_)) submit_at_end();
    discard();
    try {
      if (!backend_->idle()) launches_.hand_over(memory_.footprint());
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the launches then count as using all
                                       // memory.
    }
  }

  [[nodiscard]] bool busy() const noexcept override { return busy_; }
  [[nodiscard]] HostConflict conflict_with(const HostAccess& access) override {
    return writer_.pending_footprint().conflict_with(access);
  }
  [[nodiscard]] bool may_write(ByteRange bytes) override { return writer_.may_write(bytes); }

  void launch_early() override {
    failing_next_submit([this] { launch_so_far(0); });
  }
  void pause_watch() override {
    if (open_) failing_next_submit([this] { unordered_.stop(); });
  }
  void resume_watch() override {
    if (open_ && watches_device_) failing_next_submit([this] { unordered_.start(); });
  }

  void release(std::unique_ptr<Retired> kept) noexcept override {
    // CUDA's frees wait for the device, or are in stream order.
    if (location_.is_host()) backend_->retire(std::move(kept));
  }

  Op& blank_call() noexcept {
    make_blank(call_);
    call_.borrows = true;
    return call_;
  }

  void add_kernel(const LaunchConfig* config) {
    take_values(call_);
    write_launch(call_, config);
    add(call_);
  }

  void add_plain(const LaunchConfig* config, const PlainCall& call) {
    if (is_direct() || !write_plain_launch(call.fields.data(), config) || !writer_.add_if_expected(call))
      add_as_op(config, call);
  }

  [[nodiscard]] const SeenAddresses& seen_addresses() const noexcept { return raw_.seen(); }

  void note_raw_pointer(std::uintptr_t at) {
    if (at == 0) return;
    memory_.add_unknown();
    raw_.note(at);
  }

  Op& lay_out(const Kernel& kernel, std::span<const Parameter> types) {
    make_blank(laid_out_);
    laid_out_.borrows = true;
    write_kernel(laid_out_, Node{}, kernel, call_, types);
    return laid_out_;
  }

  /// With no `config`, the op is bound to one.
  void add_laid_out(const Kernel& kernel, const LaunchConfig* config) {
    take_values(laid_out_);
    config != nullptr ? write_launch(laid_out_, config) : check_new_op(laid_out_);
    add(laid_out_, &Internals::routine(kernel));
  }

  void add_call() {
    take_values(call_);
    check_new_op(call_);
    if (call_.kind == NodeKind::copy && !options_.pageable_sources) take_snapshot(call_);
    if (location_.is_host() || !takes_pageable_memory(call_)) return add(call_);
    prepare_for(call_);
    writer_.add_direct(call_, StepPart::Form::pageable);
  }

  void embed(const GraphDef& graph) {
    const bool was_open = open_;
    open();
    StepWriter::AddedChild child{};
    try {
      child = writer_.add_child(graph);
      if (child.changed) memory_.add_embedded(*Internals::graph(graph));
    } catch (...) {
      if (!was_open) close();
      throw;
    }
    // Later code may wait for such an event, or record it again.
    if (child.uses_events && options_.watch_stream) launch_so_far(0);
  }

  void add_task(CaptureOptions options, bool objects_show_state, std::uintptr_t frame) {
    check_capturable(options);
    take_values(call_);
    options.pageable_sources = options.pageable_sources || options_.pageable_sources;
    // Nothing would tell whether such a task has changed, nor whether what it refers to lasts until `submit`.
    if (is_direct() || call_.subject.use_count() > 0 || !has_comparable_arguments(call_) ||
        (options.remember == 0 && (!objects_show_state || may_hide_state(call_)))) {
      call_now(options, call_, frame);
      stats_.task_captures += is_direct() ? 0 : 1;
      return;
    }
    if (!task_setting_ || options != task_options_) {
      CaptureOptions own = options;
      own.remember = std::max<std::size_t>(options.remember, Remember{true});
      if (!own.stream && own_stream()) own.stream = stream;
      task_setting_ = task_setting(own).source;
      task_options_ = options;
    }
    call_.bindings.push_back({.source = immortal(*task_setting_), .form = Binding::Form::object});
    prepare_for(call_);
    writer_.add(call_, &task_setting_);
  }

  void add_capture(CaptureOptions options, const StreamRoutine& function, std::uintptr_t frame) try {
    check_capturable(options);
    options.allow_empty = true;
    options.pageable_sources = options.pageable_sources || options_.pageable_sources;
    Op call = with_subject(NodeKind::task, immortal(function));
    call_now(options, call, frame);
  } catch (...) {
    discard();
    throw;
  }

  UpdateReport submit(std::uintptr_t frame) try {
    const NvtxRange range{"submit"};
    const Busy busy{*this};
    StepParts& step = flush(frame);
    UpdateReport report = std::exchange(report_, {});
    if (report.route == Route::unchanged && !step.all().empty() && step.all().size() != last_.all().size())
      report = {Route::cached, 0, 0, "the step has another shape than the last"};
    count(report);
    std::swap(step, last_);
    last_has_no_graph_ = ran_code_;
    keep_alive_.step_submitted();
    end_step();
    return report;
  } catch (...) {
    discard();
    throw;
  }

  /// Whether a step that is not a direct one has had calls launched before its `submit`.
  [[nodiscard]] bool has_started_early() const noexcept { return launched_ > 0 && !is_direct(); }

  void discard() noexcept {
    close();
    failure_ = nullptr;
    // The execs of parts that were launched are no longer those of the last step.
    if (launched_ > 0 || ran_code_) {
      last_.clear();
      last_has_no_graph_ = true;
    }
    report_ = {};
    keep_alive_.step_dropped();
    end_step();
  }

  [[nodiscard]] GraphDef graph() const {
    if (last_has_no_graph_ || launched_ > 0)
      fail(Errc::unsupported,
           "the last step has no graph, since code has run straight in the stream, as it does ",
           "for direct_steps, or a later step has been launched in part");
    return graph_of(last_.all(), keep_alive_);
  }

  [[nodiscard]] RecorderStats stats() const noexcept {
    RecorderStats stats = stats_;
    stats.cache = execs_.cache_stats();
    stats.task_captures += execs_.task_captures();
    return stats;
  }

 private:
  /// Held while the user's code may run.
  struct Busy : boost::noncopyable {
    explicit Busy(Recording& recording) noexcept : flag{recording.busy_} { flag = true; }
    ~Busy() { flag = false; }

    bool& flag;
  };

  [[nodiscard]] std::unique_ptr<Backend> make_backend() const {
    const ExecOptions options{.device_patching = options_.device_patching, .checked = options_.checked};
    return location_.is_host() ? make_host_backend(options) : make_cuda_backend(location_.device(), options);
  }

  [[nodiscard]] bool is_direct() const noexcept { return stats_.steps < options_.direct_steps; }

  /// None if it is the legacy default stream, which cannot be captured.
  [[nodiscard]] std::optional<CUstream> own_stream() const noexcept {
    CUstream raw = Internals::raw(stream);
    return raw == nullptr || raw == CU_STREAM_LEGACY ? std::nullopt : std::optional{raw};
  }

  void check_capturable(const CaptureOptions& options) const {
    if (location_.is_host())
      fail(Errc::unsupported, "captured work has no host form: record in a stream of a device");
    const int device = location_.device().ordinal();
    if (const int other = device_for(options, device); other != device)
      fail(Errc::bad_argument, "the stream to capture is on device ", other,
           ", and the recorder's on device ", device);
  }

  /// Begins to keep other calls from overtaking the step's, unless it does.
  void open() { open_ ? adopt() : begin_watching(); }

  void begin_watching() try {
    enter_stream();
    if (watches_device_) unordered_.start();
    open_ = true;
  } catch (...) {
    if (!writer_.has_pending()) close();
    throw;
  }

  /// Puts the step behind those of other recorders in the stream.
  void enter_stream() {
    if (listed()) return adopt();
    if (location_.is_device() && clusters_.refresh()) execs_.instantiate_anew();
    if (!options_.watch_stream) return;
    launch_pending_steps(&stream);
    enlist();
  }

  void close() noexcept {
    unordered_.abandon();
    raw_.clear();
    open_ = false;
    delist();
  }

  /// Runs `action` for a caller that is not the recorder's own, and may not pass on a failure.
  template <class Action>
  void failing_next_submit(const Action& action) try {
    action();
  } catch (...) {
    discard();
    failure_ = std::current_exception();
    throw;
  }

  void submit_at_end() noexcept try { submit(0); } catch (const std::exception& error) {
    std::fprintf(stderr, "cudag: a Recorder could not submit its last step when it was destroyed: %s\n",
                 error.what());
    if (const auto& state = Internals::state(stream)) state->faults->keep(std::current_exception());
  }

  static void take_values(Op& op) {
    if (op.symbolic()) blaming([&] { return node_label({}, op, none); }, [&] { take_param_values(op); });
  }

  /// Makes a copy read what its source holds now, if a stream would read that at the call.
  void take_snapshot(Op& copy) {
    const auto is_source = [](const Binding& binding) { return binding.argument == source_site.argument; };
    Bytes scratch;
    const Region source = source_of(resolve(copy, WithoutExec{}, scratch));
    if (source.data == nullptr || source.bytes == 0) return;
    if (location_.is_host() ? is_buffer(copy, source_site)
                            : !(may_be_pageable(copy, source_site) && is_pageable(source.data)))
      return;
    const std::size_t bytes = extent(rows_of(source));
    const ByteRange read{address(source.data), address(source.data) + bytes};
    while (PendingStep* other = pending_writer_of(read, this)) {
      other->launch_early();
      wait_for(other->stream);
    }
    if (writer_.may_write(read)) launch_so_far(0);
    launcher_.wait_for_writers(read);
    const auto snapshot = std::make_shared<std::vector<std::byte>>(source.data, source.data + bytes);
    keep_alive_.hold(snapshot);
    erase_bindings(copy, is_source);
    store(&copy.fields[source_site.position], Region{snapshot->data(), source.bytes, source.pitch});
  }

  /// Comes just before a call is added.
  void prepare_for(const Op& op, const ResourcePtr* owner = nullptr) {
    open();
    if (op.kind == NodeKind::kernel && location_.is_device()) clusters_.note(*op.subject, owner);
    memory_.add_hidden_accesses(op);
    for_each_raw_address({&op, op.fields.data()}, [this](std::uintptr_t at) { note_raw_pointer(at); });
  }

  void add(Op& op, const ResourcePtr* owner = nullptr) {
    prepare_for(op, owner);
    // The host has no other way than its executor, and only an exec gives a symbol its value.
    if (is_direct() && location_.is_device() && !op.symbolic())
      return writer_.add_direct(op, StepPart::Form::direct, owner);
    writer_.add(op, owner);
  }

  [[gnu::noinline]] void add_as_op(const LaunchConfig* config, const PlainCall& call) {
    Op& op = blank_call();
    op.start(NodeKind::kernel, call.fields.size());
    op.subject = immortal(call.routine);
    std::ranges::copy(call.fields, op.fields.begin());
    for (const auto& [slice, site] : call.buffers) bind_slice(op, site, *slice);
    add_kernel(config);
  }

  void call_now(const CaptureOptions& options, Op& call, std::uintptr_t frame) {
    refuse_graph_symbols(call);
    keep_alive_.keep(call);
    if (call.subject.use_count() > 0 || !call.bindings.empty()) keep_alive_.hold(std::make_shared<Op>(call));
    memory_.add_unknown();
    if (is_direct()) return run_directly(options, call);

    if (options.stream && *options.stream != stream && own_stream()) {
      open();  // The function has no business in the recorder's stream.
    } else {
      dropping_step([this] { unordered_.stop(); });
      open_ = false;
    }
    bool uses_events = false;
    try {
      enter_stream();
      const Busy busy{*this};
      const std::optional<CUstream> captured =
          options.stream ? options.stream->native_handle() : own_stream();
      uses_events = writer_.capture(call, captured, options, frame,
                                    [this](ByteRange read) { launcher_.wait_for_writers(read); });
    } catch (...) {
      writer_.has_pending() ? open() : close();
      throw;
    }
    // Code after the capture may wait for such an event, record it again or destroy it.
    if (uses_events && options_.watch_stream) return launch_so_far(frame);
    writer_.has_pending() ? open() : close();
  }

  /// Calls a function with no capture, after all that the step has so far.
  void run_directly(const CaptureOptions& options, const Op& call) {
    launch_so_far(0);
    const Busy busy{*this};
    ran_code_ = true;
    Bytes scratch;
    try {
      launcher_.run_directly(options, resolve(call, WithoutExec{}, scratch));
    } catch (...) {
      launches_.note(stream, backend_->last_launch(stream));
      throw;
    }
    launches_.note(stream, backend_->last_launch(stream));
  }

  /// Runs `action`, and drops the step if it throws.
  template <class Action>
  void dropping_step(const Action& action) try {
    action();
  } catch (...) {
    discard();
    throw;
  }

  void launch_so_far(std::uintptr_t frame) {
    dropping_step([&] {
      const Busy busy{*this};
      flush(frame);
    });
  }

  /// Launches the parts that have not been.
  StepParts& flush(std::uintptr_t frame) {
    if (failure_) std::rethrow_exception(failure_);
    adopt();
    unordered_.stop();
    open_ = false;
    raw_.check();
    if (location_.is_device()) check_clusters();
    StepParts& step = writer_.finish();
    launcher_.launch(step.all().subspan(launched_), launched_, frame, report_);
    launched_ = step.all().size();
    launches_.note(stream, backend_->last_launch(stream));
    close();
    return step;
  }

  void check_clusters() {
    const std::optional<std::string> kernel = clusters_.refresh();
    if (!kernel) return;
    execs_.instantiate_anew();
    if (!writer_.has_pending()) return;
    fail(Errc::bad_argument, "the step is dropped: the required cluster size of ", *kernel,
         " was set between the step's first call and its submit. Submit before cudaFuncSetAttribute, or give "
         "the ",
         "cluster in the LaunchConfig");
  }

  void count(UpdateReport& report) {
    const bool direct = is_direct();
    if (direct) report = {Route::unchanged, 0, 0, "the step ran straight in the stream"};
    const std::array counts{&stats_.unchanged, &stats_.patched, &stats_.whole,
                            &stats_.cached,    &stats_.rebuilt, &stats_.partial};
    ++*(direct ? &stats_.direct : counts.at(static_cast<std::size_t>(report.route)));
    execs_.count_step(report.route);
    ++stats_.steps;
  }

  void end_step() noexcept {
    writer_.clear();
    for (StepPart& part : last_.all()) part.settle();
    make_blank(call_);
    make_blank(laid_out_);
    execs_.settle(last_.all());
    launched_ = 0;
    ran_code_ = false;
  }

  Location location_;
  RecorderOptions options_;
  int device_ = location_.is_device() ? location_.device().ordinal() : -1;
  bool watches_device_ = options_.watch_stream && location_.is_device();
  bool open_ = false;  // The stream is watched, if it is to be.
  std::unique_ptr<Backend> backend_;
  BufferKeepAlive keep_alive_{*backend_};
  RecordedMemory memory_{keep_alive_};
  LaunchRecord launches_{memory_};
  UnorderedCalls unordered_{stream, device_};
  RawAllocations raw_{watches_device_};
  RequiredClusters clusters_{device_};
  StepExecCache execs_{*backend_, location_, options_};
  StepWriter writer_{stream, options_, execs_, keep_alive_, raw_};
  StepLauncher launcher_{stream, options_, *backend_, execs_, keep_alive_};
  StepParts last_;
  Op call_;
  Op laid_out_;
  CaptureOptions task_options_;  // Those of the last task, as they were given.
  ResourcePtr task_setting_;

  UpdateReport report_;  // Of the parts that have been updated.
  RecorderStats stats_;
  std::size_t launched_ = 0;    // Parts of this step that have been launched.
  std::exception_ptr failure_;  // Of a launch that another call needed, for `submit` to throw.
  int exceptions_ = std::uncaught_exceptions();
  bool busy_ = false;
  bool ran_code_ = false;
  bool last_has_no_graph_ = false;
};

}  // namespace detail

Recorder::Recorder(const Stream& stream, const RecorderOptions& options)
    : recording_{std::make_unique<detail::Recording>(stream, options)},
      seen_{&recording_->seen_addresses()} {}
Recorder::Recorder(Recorder&&) noexcept = default;
Recorder& Recorder::operator=(Recorder&&) noexcept = default;
Recorder::~Recorder() = default;

[[gnu::hot]] detail::Recording& Recorder::recording() const {
  if (!recording_) fail(Errc::bad_argument, "the Recorder has been moved from");
  if (recording_->busy()) {
    fail(Errc::capture, "a function that a recorder is calling cannot use that recorder: ",
         "queue the work in the stream that it is given, or make the call outside it");
  }
  return *recording_;
}

[[gnu::hot]] Op& Recorder::blank_call() { return recording().blank_call(); }
[[gnu::hot]] void Recorder::add_kernel(const LaunchConfig* config) { recording_->add_kernel(config); }
[[gnu::hot]] void Recorder::add_plain(const LaunchConfig* config, const detail::PlainCall& call) {
  recording().add_plain(config, call);
}

void Recorder::add_raw_pointer(std::uintptr_t at) { recording_->note_raw_pointer(at); }

Op& Recorder::lay_out(const Kernel& kernel, std::span<const detail::Parameter> types) {
  return recording_->lay_out(kernel, types);
}
void Recorder::add_laid_out(const Kernel& kernel, const LaunchConfig* config) {
  recording_->add_laid_out(kernel, config);
}
void Recorder::add_call() { recording_->add_call(); }
void Recorder::add_task(const CaptureOptions& options, bool objects_show_state) {
  recording_->add_task(options, objects_show_state, detail::address(__builtin_frame_address(0)));
}
void Recorder::embed(const GraphDef& graph) { recording().embed(graph); }

void Recorder::add_capture(const CaptureOptions& options, const detail::StreamRoutine& function) {
  recording().add_capture(options, function, detail::address(__builtin_frame_address(0)));
}

UpdateReport Recorder::submit() { return recording().submit(detail::address(__builtin_frame_address(0))); }
void Recorder::discard() {
  const bool started = recording().has_started_early();
  recording_->discard();
  if (!started) return;
  fail(Errc::unsupported,
       "the first calls of the step have been launched, since a wait, a read or other work in ",
       "the stream had to follow them. Only the others were dropped: discard before such a call");
}
GraphDef Recorder::graph() const { return recording().graph(); }
RecorderStats Recorder::stats() const { return (recording_ ? *recording_ : recording()).stats(); }

}  // namespace cudag
