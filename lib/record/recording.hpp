#pragma once

#include <exception>

#include "graph/live_node.hpp"
#include "kinds/launch_config.hpp"
#include "record/recorded_memory.hpp"
#include "record/replay_cache.hpp"
#include "record/step_launcher.hpp"
#include "record/step_writer.hpp"

namespace cudag::detail {

/// The state behind a `Recorder`. The members that each kernel launch passes through are defined here, so
/// that they are inlined into the `Recorder`'s. recording.cpp submits and discards steps, and the other
/// recording_*.cpp files hold one job each.
class Recording final : public PendingStep {
 public:
  Recording(const Stream& recorded, const RecorderOptions& options);

  ~Recording();

  [[nodiscard]] HostConflict conflict_with(const HostAccess& access) override;
  [[nodiscard]] bool may_write(ByteRange bytes) override { return writer_.may_write(bytes); }

  void launch_early() override;
  void pause_watch() override;
  void resume_watch() override;

  void release(std::unique_ptr<Retired> kept) noexcept override;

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
    if (!is_direct()) raw_.note(at);
  }

  Op& lay_out(const Kernel& kernel, std::span<const Parameter> types) {
    make_blank(laid_out_);
    laid_out_.borrows = true;
    write_kernel(laid_out_, Node{}, kernel, call_, types);
    return laid_out_;
  }

  /// `config` is null if the op takes its configuration from a binding.
  void add_laid_out(const Kernel& kernel, const LaunchConfig* config) {
    take_values(laid_out_);
    config != nullptr ? write_launch(laid_out_, config) : check_new_op(laid_out_);
    add(laid_out_, &Internals::routine(kernel));
  }

  void add_call();

  void embed(const GraphDef& graph);

  void add_task(CaptureOptions options, bool objects_show_state, std::uintptr_t frame);

  void add_capture(CaptureOptions options, const StreamRoutine& function, std::uintptr_t frame);

  void add_replay(CaptureOptions options, const ReplayKey& key, const StreamRoutine& function,
                  std::uintptr_t frame);

  /// With null, forgets all keys.
  void forget(const ReplayKey* key);

  UpdateReport submit(std::uintptr_t frame);

  void wait(std::uintptr_t frame);

  /// Whether some calls of the step have been launched.
  [[nodiscard]] bool has_started_early() const noexcept { return started_; }

  void discard() noexcept;

  [[nodiscard]] GraphDef graph() const;

  [[nodiscard]] RecorderStats stats() const noexcept;

 private:
  [[nodiscard]] std::unique_ptr<Backend> make_backend() const;

  [[nodiscard]] std::unique_ptr<Adaptive> make_adaptive() const;

  /// Whether the options send this step straight to the stream, and whether they or the policy do.
  [[nodiscard]] bool must_be_direct() const noexcept {
    return options_.graphs == Graphs::never || stats_.steps < options_.direct_steps;
  }
  [[nodiscard]] bool is_direct() const noexcept {
    return direct_ && (must_be_direct() || !kernels_may_launch_graphs());
  }

  /// Whether this step has no capture, and relays its launches.
  [[nodiscard]] bool relays() const noexcept {
    return adaptive_ && adaptive_->policy.relays() && is_direct();
  }

  /// Returns the recorder's stream, or nothing if that is the legacy default stream, which cannot be
  /// captured.
  [[nodiscard]] std::optional<CUstream> own_stream() const noexcept;

  void check_capturable(const CaptureOptions& options) const;

  /// Starts to watch for work that would overtake the step's calls, unless the watch is already on.
  void open() { open_ ? adopt() : begin_watching(); }

  void begin_watching();

  /// Orders the step after the pending steps of other recorders in the same stream.
  void enter_stream();

  void close() noexcept;

  /// Runs `action` for a call from outside the recorder, which may swallow an exception. So the next `submit`
  /// throws it too.
  template <class Action>
  void failing_next_submit(const Action& action) try {
    action();
  } catch (...) {
    discard();
    failure_ = std::current_exception();
    throw;
  }

  void submit_at_end() noexcept;

  static void take_values(Op& op) {
    if (op.symbolic()) blaming([&] { return node_label({}, op, none); }, [&] { take_param_values(op); });
  }

  /// Makes a copy read what its source holds now, if a stream would read that at the call.
  void take_snapshot(Op& copy);

  /// Adds a small copy to pageable memory as one to pinned memory. Returns false for any other copy.
  [[nodiscard]] bool add_as_read_back(Op& copy);

  /// Opens the step, and notes the memory and the kernel of a call that is about to be added.
  void prepare_for(const Op& op, const ResourcePtr* owner = nullptr) {
    open();
    if (op.kind == NodeKind::kernel && location_.is_device()) clusters_.note(*op.subject, owner);
    memory_.add_hidden_accesses(op);
    for_each_raw_address({&op, op.fields.data()}, [this](std::uintptr_t at) { note_raw_pointer(at); });
  }

  void add(Op& op, const ResourcePtr* owner = nullptr) {
    // The host runs work only through its executor, and only an exec gives a symbol its value.
    if (is_direct() && location_.is_device() && !op.symbolic()) return run_directly(op, owner);
    prepare_for(op, owner);
    writer_.add(op, owner);
    if (direct_ || writer_.batchable_calls() >= batch_size_) launch_if_due();
  }

  /// Launches the calls so far if the step is direct, or is long and unlikely to get an exec.
  void launch_if_due();

  /// Puts the step behind all earlier work in the stream, before a call that goes straight there.
  void begin_direct();
  void run_directly(Op& op, const ResourcePtr* owner);

  /// Stops the watch, and runs `capture` with the stream that is to be captured.
  template <class Capture>
  auto while_capturing(const CaptureOptions& options, const Capture& capture);

  /// Whether the policy may let this function run without a capture. Each kind of function is captured once
  /// first, which shows whether it needs that.
  [[nodiscard]] bool has_been_captured(const Op& call);

  void note_unlogged_work() noexcept { started_ = ran_in_stream_ = has_unlogged_work_ = true; }

  /// Makes all that has been queued count as the recorder's last launch.
  void note_launches();
  /// Does the same at the end of a step, where the event can often be put off.
  void note_step();

  [[gnu::noinline]] void add_as_op(const LaunchConfig* config, const PlainCall& call) {
    Op& op = blank_call();
    op.start(NodeKind::kernel, call.fields.size());
    op.subject = immortal(call.routine);
    std::ranges::copy(call.fields, op.fields.begin());
    for (const auto& [slice, site] : call.buffers) bind_slice(op, site, *slice);
    add_kernel(config);
  }

  void call_now(const CaptureOptions& options, Op& call, std::uintptr_t frame);

  /// Calls a function with no capture, after all that the step has so far.
  void run_directly(const CaptureOptions& options, const Op& call);

  /// Runs `action`, and drops the step if it throws.
  template <class Action>
  void dropping_step(const Action& action) try {
    action();
  } catch (...) {
    discard();
    throw;
  }

  void launch_so_far(std::uintptr_t frame);

  /// Launches the parts of the step that have not been launched yet.
  StepParts& flush(std::uintptr_t frame);

  /// Reads the kernels' required cluster sizes again, if the next call will be the only pending one.
  void refresh_clusters();
  /// Refuses the pending calls if one of those sizes has changed since then.
  void check_clusters();

  void count(UpdateReport& report);

  /// Feeds the policy, and takes its choice for the next step.
  void choose_way();

  void end_step() noexcept;

  Location location_;
  RecorderOptions options_;
  int device_ = location_.is_device() ? location_.device().ordinal() : -1;
  bool watches_device_ = options_.watch_stream && location_.is_device();
  bool open_ = false;  // The step has begun, so the stream is watched if the options ask for it.
  std::unique_ptr<Backend> backend_;
  BufferKeepAlive keep_alive_{*backend_};
  RecordedMemory memory_{keep_alive_};
  LaunchRecord launches_{memory_};
  UnorderedCalls unordered_{stream, device_};
  RawAllocations raw_{watches_device_};
  RequiredClusters clusters_{device_};
  std::unique_ptr<Adaptive> adaptive_ = make_adaptive();
  ReplayCache replays_{*backend_, options_.cache_bytes / threshold::bytes_per_node};
  StepExecCache execs_{*backend_, location_, options_};
  StepWriter writer_{stream, options_, execs_, keep_alive_, raw_, adaptive_.get()};
  StepLauncher launcher_{stream, options_, *backend_, execs_, keep_alive_, adaptive_.get()};
  StepParts last_;
  Op call_;
  Op laid_out_;
  CaptureOptions task_options_;  // The options of the last task, as the user gave them.
  ResourcePtr task_setting_;

  UpdateReport report_;  // Sums up the parts of this step that have been updated.
  RecorderStats stats_;
  std::size_t launched_ = 0;    // Parts of this step that have been launched.
  std::exception_ptr failure_;  // The failure of an early launch, which `submit` will throw.
  int exceptions_ = std::uncaught_exceptions();
  std::vector<const std::type_info*> captured_kinds_;
  const Replay* last_replay_ = nullptr;                                       // Only to compare.
  std::size_t batch_size_ = adaptive_ ? threshold::longest_chain : SIZE_MAX;  // Calls before an early launch.
  bool direct_ = must_be_direct();  // The calls of this step go straight to the stream.
  bool deferred_ = false;           // The back end's last event does not cover the last step.
  bool is_waited_for_ = false;      // `wait` has been called, and needs an event at the end of each step.
  std::size_t captures_ = 0;        // In this step, and in the last.
  std::size_t last_captures_ = 0;
  bool queuing_ = false;            // `begin_direct` has been called since the last flush.
  bool started_ = false;            // Some work of this step has been launched.
  bool ran_in_stream_ = false;      // Some of it had no exec.
  bool has_unlogged_work_ = false;  // Some of it is in no part, so `graph` cannot show it.
  bool last_has_no_graph_ = false;
};

}  // namespace cudag::detail
