#include "record/recording.hpp"

#include <cstdio>

#include "backends/backends.hpp"
#include "driver/release_thread.hpp"
#include "driver/stream_state.hpp"
#include "exec/wait.hpp"
#include "record/step_graph.hpp"
#include "support/checked.hpp"
#include "support/nvtx.hpp"

namespace cudag::detail {

namespace {

RecorderOptions with_environment(RecorderOptions options) noexcept {
  options.checked = is_checked(options);
  return options;
}

}  // namespace

Recording::Recording(const Stream& recorded, const RecorderOptions& options)
    : PendingStep{recorded},
      location_{recorded.location()},
      options_{with_environment(options)},
      backend_{make_backend()} {
  start_release_thread();
}

Recording::~Recording() {
  if (std::uncaught_exceptions() <= exceptions_ && (writer_.has_pending() || failure_)) submit_at_end();
  discard();
  try {
    if (deferred_ || !backend_->idle()) launches_.hand_over(memory_.footprint());
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the launches then count as using all
                                     // memory.
  }
}

std::unique_ptr<Backend> Recording::make_backend() const {
  const ExecOptions options{.device_patching = options_.device_patching,
                            .checked = options_.checked,
                            .optimize = options_.optimize};
  return location_.is_host() ? make_host_backend(options) : make_cuda_backend(location_.device(), options);
}

std::unique_ptr<Adaptive> Recording::make_adaptive() const {
  // The checks and the overlap that those two options ask for exist only in an exec.
  if (options_.graphs != Graphs::adaptive || location_.is_host() || options_.checked ||
      options_.order_by_data)
    return nullptr;
  return std::make_unique<Adaptive>(LaunchBatcher::Options{device_, priority_of(stream), options_.optimize});
}

void Recording::begin_direct() {
  if (queuing_ && !writer_.has_pending()) return adopt();
  if (writer_.has_pending() || open_) launch_so_far(0);
  if (failure_) std::rethrow_exception(failure_);
  enter_stream();
  try {
    const Busy busy{*this};
    launcher_.begin_direct();
  } catch (...) {
    close();
    throw;
  }
  if (adaptive_ && !started_ && adaptive_->untimed_steps == 0) adaptive_->first_call = Clock::now();
  queuing_ = true;
}

[[gnu::hot]] void Recording::run_directly(Op& op, const ResourcePtr* owner) {
  begin_direct();
  memory_.add_hidden_accesses(op);
  for_each_raw_address({&op, op.fields.data()}, [this](std::uintptr_t) { memory_.add_unknown(); });
  keep_alive_.keep(op);
  if (const ResourcePtr& subject = owner != nullptr ? *owner : op.subject; subject.use_count() > 0)
    keep_alive_.hold(subject);
  for (const Binding& binding : op.bindings) {
    if (binding.source.use_count() > 0) keep_alive_.hold(binding.source);
  }
  const Busy busy{*this};
  launcher_.run_directly(op);
  if (relays()) ++adaptive_->step.calls;
  note_unlogged_work();
}

void Recording::launch_if_due() {
  if (is_direct() ? location_.is_host()
                  : !adaptive_ || adaptive_->needs_execs() || writer_.batchable_calls() < batch_size_)
    return;
  if (!is_direct()) batch_size_ = threshold::calls_per_batch;
  launch_so_far(0);
}

void Recording::note_step() {
  // The handle must be known to last until the event is recorded.
  CUstream raw = Internals::raw(stream);
  const bool lasts =
      Internals::state(stream) || (is_intercepting() && own_stream() && raw != CU_STREAM_PER_THREAD);
  if (is_waited_for_ || !lasts || !launcher_.skip_mark()) return note_launches();
  if (!launches_.is_deferred()) launches_.defer(stream, device_, backend_->last_launch(stream));
  deferred_ = true;
}

void Recording::note_launches() {
  if (std::exchange(deferred_, false)) launcher_.expect_more();
  launcher_.mark();
  launches_.note(stream, backend_->last_launch(stream));
}

void Recording::embed(const GraphDef& graph) {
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
  if (child.uses_events && options_.watch_stream) return launch_so_far(0);
  launch_if_due();
}

UpdateReport Recording::submit(std::uintptr_t frame) try {
  const NvtxRange range{"submit"};
  const Busy busy{*this};
  StepParts& step = flush(frame);
  note_step();
  UpdateReport report = std::exchange(report_, {});
  if (report.route == Route::unchanged && !step.all().empty() && step.all().size() != last_.all().size())
    report = {Route::cached, 0, 0, "the step has another topology than the last"};
  count(report);
  std::swap(step, last_);
  last_has_no_graph_ = has_unlogged_work_;
  choose_way();
  keep_alive_.step_submitted();
  end_step();
  return report;
} catch (...) {
  discard();
  throw;
}

void Recording::wait(std::uintptr_t frame) {
  is_waited_for_ = true;
  if (failure_ || started_ || writer_.has_pending()) submit(frame);
  if (deferred_) note_launches();
  wait_for_results(*backend_);
}

void Recording::submit_at_end() noexcept try { submit(0); } catch (const std::exception& error) {
  std::fprintf(stderr, "cudag: a Recorder could not submit its last step when it was destroyed: %s\n",
               error.what());
  if (const auto& state = Internals::state(stream)) state->faults->keep(std::current_exception());
}

void Recording::discard() noexcept {
  close();
  try {
    if (launcher_.is_unmarked()) note_launches();
  } catch (...) {  // NOLINT(bugprone-empty-catch): the device has failed, and runs none of that work.
  }
  failure_ = nullptr;
  // The execs of parts that were launched are no longer those of the last step.
  if (started_) {
    last_.clear();
    last_has_no_graph_ = true;
  }
  report_ = {};
  keep_alive_.step_dropped();
  end_step();
}

GraphDef Recording::graph() const {
  if (last_has_no_graph_ || started_)
    fail(Errc::unsupported,
         "the last step has no graph, since some of it was never recorded or has been forgotten, or a later "
         "step has "
         "started. ",
         "With RecorderOptions::graphs = Graphs::always, each step after the direct_steps has one");
  return graph_of(last_.all(), keep_alive_);
}

RecorderStats Recording::stats() const noexcept {
  RecorderStats stats = stats_;
  stats.cache = execs_.cache_stats();
  stats.cache.size += replays_.execs();
  stats.diverted = writer_.diverted_launches();
  stats.captured = writer_.captured_launches();
  stats.task_captures += execs_.task_captures();
  return stats;
}

void Recording::launch_so_far(std::uintptr_t frame) {
  dropping_step([&] {
    const Busy busy{*this};
    flush(frame);
    note_launches();
  });
}

StepParts& Recording::flush(std::uintptr_t frame) {
  if (failure_) std::rethrow_exception(failure_);
  adopt();
  unordered_.stop();
  open_ = false;
  raw_.check();
  if (location_.is_device() && writer_.has_pending()) check_clusters();
  StepParts& step = writer_.finish();
  const std::span<StepPart> parts = step.all().subspan(launched_);
  if (!parts.empty() || !started_) launcher_.launch(parts, launched_, frame, report_);
  launched_ = step.all().size();
  if (!parts.empty() && !launcher_.is_unmarked()) deferred_ = false;
  started_ = started_ || !parts.empty();
  ran_in_stream_ = ran_in_stream_ || std::ranges::any_of(parts, &StepPart::batched);
  // A log is kept as its differences from an exec's model, which the update of a later part may change.
  const auto leans_on_model = [](const StepPart& part) { return part.batched && part.calls.base(); };
  const auto has_exec = [](const StepPart& part) { return part.exec != nullptr; };
  if (ran_in_stream_ && std::ranges::any_of(parts, has_exec) &&
      std::ranges::any_of(step.all(), leans_on_model))
    has_unlogged_work_ = true;
  // A step of any length that never recurs then needs the memory of one batch.
  if (adaptive_ && !adaptive_->policy.steps_recur() && adaptive_->step.calls > threshold::most_logged_calls &&
      std::ranges::all_of(step.all(), &StepPart::batched)) {
    has_unlogged_work_ = true;
    writer_.drop_finished();
    launched_ = 0;
  }
  close();
  return step;
}

void Recording::refresh_clusters() {
  if (location_.is_device() && !writer_.has_pending() && clusters_.refresh()) execs_.instantiate_anew();
}

void Recording::check_clusters() {
  const std::optional<std::string> kernel = clusters_.refresh();
  if (!kernel) return;
  execs_.instantiate_anew();
  fail(Errc::bad_argument, "the step is dropped: the required cluster size of ", *kernel,
       " was set between the step's first call and its submit. Submit before cudaFuncSetAttribute, or give "
       "the ",
       "cluster in the LaunchConfig");
}

void Recording::count(UpdateReport& report) {
  if (must_be_direct()) {
    report = {Route::direct, 0, 0, "the options send the step straight to the stream"};
  } else if (ran_in_stream_ && report.route != Route::direct) {
    add_to(report, {Route::direct, 0, 0, adaptive_->policy.reason()});
  }
  const std::array counts{&stats_.unchanged, &stats_.patched, &stats_.whole, &stats_.cached,
                          &stats_.rebuilt,   &stats_.partial, &stats_.direct};
  ++*counts.at(static_cast<std::size_t>(report.route));
  execs_.count_step(report.route);
  ++stats_.steps;
}

void Recording::choose_way() {
  const bool was_told = options_.graphs == Graphs::never || stats_.steps <= options_.direct_steps;
  direct_ = must_be_direct();
  if (!adaptive_) return;
  StepFacts& step = adaptive_->step;
  // The policy must still hear of a step that logged a call, which may have shown the need for a capture.
  if (adaptive_->untimed_steps > 0 && step.calls == 0 && !adaptive_->needs_execs()) {
    if (--adaptive_->untimed_steps == 0) adaptive_->last_step_end = Clock::now();
    direct_ = true;
    return;
  }
  const Clock::time_point now = Clock::now();
  step.period = now - std::exchange(adaptive_->last_step_end, now);
  if (was_told) return;
  if (started_) {
    if (adaptive_->policy.way() == StepPolicy::Way::direct)
      step.host = std::min<Seconds>(step.period, now - adaptive_->first_call);
    step.launch_time = adaptive_->batcher.launch_time();
    step.needs_capture = adaptive_->needs_execs();
    adaptive_->policy.feed(step);
    adaptive_->untimed_steps = adaptive_->policy.untimed_steps();
  }
  direct_ = adaptive_->policy.way() == StepPolicy::Way::direct || adaptive_->policy.relays();
  batch_size_ = adaptive_->policy.steps_recur() ? SIZE_MAX : threshold::longest_chain;
}

void Recording::end_step() noexcept {
  writer_.clear();
  for (StepPart& part : last_.all()) part.settle();
  make_blank(call_);
  make_blank(laid_out_);
  execs_.settle(last_.all());
  launched_ = 0;
  started_ = ran_in_stream_ = has_unlogged_work_ = false;
  last_captures_ = std::exchange(captures_, 0);
  if (adaptive_) adaptive_->step = {};
}

}  // namespace cudag::detail
