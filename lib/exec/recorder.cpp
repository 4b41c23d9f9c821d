#include "backends/backends.hpp"
#include "backends/capture/stream_capture.hpp"
#include "driver/reaper.hpp"
#include "driver/stream_state.hpp"
#include "exec/early_values.hpp"
#include "exec/step_graph.hpp"
#include "exec/step_launcher.hpp"
#include "exec/step_writer.hpp"
#include "graph/live_node.hpp"
#include "kinds/fields.hpp"
#include "kinds/launch_config.hpp"
#include "memory/memory.hpp"
#include "support/nvtx.hpp"

namespace cudag {
namespace detail {

namespace {

/// Whether no device knows the memory of some operand.
bool takes_pageable_memory(const Op& op) {
  for (int i = 0; i < info(op.kind).operands; ++i) {
    const Site site = i == 0 ? target_site : source_site;
    const auto region = load<Region>(&op.fields[site.position]);
    const auto* buffer = std::ranges::find_if(op.bindings, [&](const Binding& binding) {
      return binding.argument == site.argument && binding.source->sort() == Resource::Sort::memory;
    });
    if (region.data == nullptr || region.bytes == 0) continue;
    if (buffer != op.bindings.end() ? as<Memory>(buffer->source).type == Memory::Type::pageable
                                    : allocation_id(region.data) == 0)
      return true;
  }
  return false;
}

}  // namespace

/// What a `Recorder` holds.
class Recording : boost::noncopyable {
 public:
  Recording(const Stream& stream, const RecorderOptions& options)
      : stream_{stream}, location_{stream.location()}, options_{options}, backend_{make_backend()} {
    options_.checked = is_checked(options);
    start_reaper();
  }

  [[nodiscard]] bool busy() const noexcept { return busy_; }

  Op& blank_call() noexcept {
    make_blank(call_);
    call_.borrows = true;
    return call_;
  }

  void add_kernel(const LaunchConfig* config) {
    write_launch(call_, config);
    add(call_);
  }

  void add_plain(const LaunchConfig* config, const PlainCall& call) {
    if (is_direct() || !write_plain_launch(call.fields.data(), config) || !writer_.add_if_expected(call))
      add_as_op(config, call);
  }

  Op& lay_out(const Kernel& kernel, std::span<const Parameter> types) {
    make_blank(laid_out_);
    laid_out_.borrows = true;
    write_kernel(laid_out_, Node{}, kernel, call_, types);
    return laid_out_;
  }

  /// With no `config`, the op is bound to one.
  void add_laid_out(const Kernel& kernel, const LaunchConfig* config) {
    config != nullptr ? write_launch(laid_out_, config) : check_new_op(laid_out_);
    add(laid_out_, &Internals::routine(kernel));
  }

  void add_call() {
    check_new_op(call_);
    if (location_.is_host() || !takes_pageable_memory(call_)) return add(call_);
    writer_.add_direct(call_, StepPart::Form::pageable);
  }

  void embed(const GraphDef& graph) { writer_.add_child(graph); }

  void add_task(const CaptureOptions& options, std::uintptr_t frame) {
    check_capturable(options);
    // Nothing would tell whether such a task has changed, nor whether what it refers to lasts until `submit`.
    if (is_direct() || call_.subject.use_count() > 0 || !has_comparable_arguments(call_)) {
      // The function may set its own `Param`s, or throw and so not count.
      EarlyValues given;
      given.note(call_);
      call_now(options, call_, frame);
      early_.add(given);
      stats_.task_captures += is_direct() ? 0 : 1;
      return;
    }
    if (!task_setting_ || options != task_options_) {
      CaptureOptions own = options;
      own.remember = std::max<std::size_t>(options.remember, Remember{true});
      if (!own.stream && own_stream()) own.stream = stream_;
      task_setting_ = task_setting(own).source;
      task_options_ = options;
    }
    call_.bindings.push_back({.source = immortal(*task_setting_), .form = Binding::Form::object});
    writer_.add(call_, &task_setting_);
  }

  void add_capture(CaptureOptions options, const StreamRoutine& function, std::uintptr_t frame) try {
    check_capturable(options);
    options.allow_empty = true;
    Op call = with_subject(NodeKind::task, immortal(function));
    call_now(options, call, frame);
  } catch (...) {
    discard();
    throw;
  }

  UpdateReport submit(std::uintptr_t frame) try {
    const NvtxRange range{"submit"};
    const Busy busy{*this};
    early_.check();
    StepParts& step = flush(frame);
    UpdateReport report = std::exchange(report_, {});
    if (report.route == Route::unchanged && !step.all().empty() && step.all().size() != last_.all().size())
      report = {Route::cached, 0, 0, "the step has another shape than the last"};
    count(report);
    std::swap(step, last_);
    last_has_no_graph_ = ran_code_;
    leases_.step_submitted();
    end_step();
    return report;
  } catch (...) {
    discard();
    throw;
  }

  void discard() noexcept {
    // The execs of parts that were launched are no longer those of the last step.
    if (launched_ > 0 || ran_code_) {
      last_.clear();
      last_has_no_graph_ = true;
    }
    report_ = {};
    leases_.step_dropped();
    end_step();
  }

  [[nodiscard]] GraphDef graph() const {
    if (last_has_no_graph_ || launched_ > 0)
      fail(Errc::unsupported,
           "the last step has no graph, since code has run straight in the stream: see direct_steps");
    return graph_of(last_.all(), leases_);
  }

  [[nodiscard]] RecorderStats stats() const noexcept {
    RecorderStats stats = stats_;
    stats.cache = known_.cache_stats();
    stats.task_captures += known_.task_captures();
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
    CUstream raw = Internals::raw(stream_);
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

  void add(Op& op, const ResourcePtr* owner = nullptr) {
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

  void call_now(CaptureOptions options, Op& call, std::uintptr_t frame) {
    const Busy busy{*this};
    launcher_.hold_values(call);
    leases_.lease(call);
    if (call.subject.use_count() > 0 || !call.bindings.empty()) leases_.hold(std::make_shared<Op>(call));
    Bytes scratch;
    const Work work = resolve(call, WithoutExec{}, scratch);
    if (is_direct()) return run_directly(options, work);
    const std::optional<CUstream> stream = options.stream ? options.stream->native_handle() : own_stream();
    // Code for the default stream is likely to leave some of its work there.
    options.checked = options.checked || options_.checked || !stream;
    writer_.capture(work, stream, options, frame);
  }

  /// Calls a function with no capture, after all that the step has so far.
  void run_directly(const CaptureOptions& options, const Work& call) {
    try {
      const std::size_t first = launched_;
      for (const StepPart& part : flush(0).all().subspan(first)) early_.note(part);
    } catch (...) {
      discard();
      throw;
    }
    ran_code_ = true;
    launcher_.run_directly(options, call);
  }

  /// Launches the parts that have not been.
  StepParts& flush(std::uintptr_t frame) {
    StepParts& step = writer_.finish();
    launcher_.launch(step.all().subspan(launched_), launched_, frame, report_);
    launched_ = step.all().size();
    return step;
  }

  void count(UpdateReport& report) {
    const bool direct = is_direct();
    if (direct) report = {Route::unchanged, 0, 0, "the step ran straight in the stream"};
    const std::array counts{&stats_.unchanged, &stats_.patched, &stats_.whole,
                            &stats_.cached,    &stats_.rebuilt, &stats_.partial};
    ++*(direct ? &stats_.direct : counts.at(static_cast<std::size_t>(report.route)));
    known_.count_step(report.route);
    ++stats_.steps;
  }

  void end_step() noexcept {
    writer_.clear();
    for (StepPart& part : last_.all()) part.settle();
    make_blank(call_);
    make_blank(laid_out_);
    early_.clear();
    known_.settle(last_.all());
    launched_ = 0;
    ran_code_ = false;
  }

  Stream stream_;
  Location location_;
  RecorderOptions options_;
  std::unique_ptr<Backend> backend_;
  Leases leases_{*backend_};
  KnownParts known_{*backend_, location_, options_};
  StepWriter writer_{stream_, options_, known_, leases_};
  StepLauncher launcher_{stream_, options_, *backend_, known_, leases_};
  StepParts last_;
  Op call_;
  Op laid_out_;
  CaptureOptions task_options_;  // Those of the last task, as they were given.
  ResourcePtr task_setting_;

  EarlyValues early_;
  UpdateReport report_;  // Of the parts that have been updated.
  RecorderStats stats_;
  std::size_t launched_ = 0;  // Parts of this step, which only a direct one has before `submit`.
  bool busy_ = false;
  bool ran_code_ = false;
  bool last_has_no_graph_ = false;
};

}  // namespace detail

Recorder::Recorder(const Stream& stream, const RecorderOptions& options)
    : recording_{std::make_unique<detail::Recording>(stream, options)} {}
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

Op& Recorder::lay_out(const Kernel& kernel, std::span<const detail::Parameter> types) {
  return recording_->lay_out(kernel, types);
}
void Recorder::add_laid_out(const Kernel& kernel, const LaunchConfig* config) {
  recording_->add_laid_out(kernel, config);
}
void Recorder::add_call() { recording_->add_call(); }
void Recorder::add_task(const CaptureOptions& options) {
  recording_->add_task(options, detail::address(__builtin_frame_address(0)));
}
void Recorder::embed(const GraphDef& graph) { recording().embed(graph); }

void Recorder::add_capture(const CaptureOptions& options, const detail::StreamRoutine& function) {
  recording().add_capture(options, function, detail::address(__builtin_frame_address(0)));
}

UpdateReport Recorder::submit() { return recording().submit(detail::address(__builtin_frame_address(0))); }
void Recorder::discard() { recording().discard(); }
GraphDef Recorder::graph() const { return recording().graph(); }
RecorderStats Recorder::stats() const { return (recording_ ? *recording_ : recording()).stats(); }

}  // namespace cudag
