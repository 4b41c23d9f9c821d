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

Recording::Recording(const Stream& recorded, const RecorderOptions& options)
    : PendingStep{recorded}, location_{recorded.location()}, options_{options}, backend_{make_backend()} {
  options_.checked = is_checked(options);
  start_release_thread();
}

Recording::~Recording() {
  if (std::uncaught_exceptions() <= exceptions_ && (writer_.has_pending() || failure_)) submit_at_end();
  discard();
  try {
    if (!backend_->idle()) launches_.hand_over(memory_.footprint());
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
  if (child.uses_events && options_.watch_stream) launch_so_far(0);
}

UpdateReport Recording::submit(std::uintptr_t frame) try {
  const NvtxRange range{"submit"};
  const Busy busy{*this};
  StepParts& step = flush(frame);
  UpdateReport report = std::exchange(report_, {});
  if (report.route == Route::unchanged && !step.all().empty() && step.all().size() != last_.all().size())
    report = {Route::cached, 0, 0, "the step has another topology than the last"};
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

void Recording::wait() {
  if (failure_) std::rethrow_exception(failure_);
  if (writer_.has_pending()) launch_so_far(0);
  wait_for_results(*backend_);
}

void Recording::submit_at_end() noexcept try { submit(0); } catch (const std::exception& error) {
  std::fprintf(stderr, "cudag: a Recorder could not submit its last step when it was destroyed: %s\n",
               error.what());
  if (const auto& state = Internals::state(stream)) state->faults->keep(std::current_exception());
}

void Recording::discard() noexcept {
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

GraphDef Recording::graph() const {
  if (last_has_no_graph_ || launched_ > 0)
    fail(Errc::unsupported,
         "the last step has no graph, since code has run straight in the stream, as it does ",
         "for direct_steps, or a later step has been launched in part");
  return graph_of(last_.all(), keep_alive_);
}

RecorderStats Recording::stats() const noexcept {
  RecorderStats stats = stats_;
  stats.cache = execs_.cache_stats();
  stats.task_captures += execs_.task_captures();
  return stats;
}

void Recording::launch_so_far(std::uintptr_t frame) {
  dropping_step([&] {
    const Busy busy{*this};
    flush(frame);
  });
}

StepParts& Recording::flush(std::uintptr_t frame) {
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

void Recording::check_clusters() {
  const std::optional<std::string> kernel = clusters_.refresh();
  if (!kernel) return;
  execs_.instantiate_anew();
  if (!writer_.has_pending()) return;
  fail(Errc::bad_argument, "the step is dropped: the required cluster size of ", *kernel,
       " was set between the step's first call and its submit. Submit before cudaFuncSetAttribute, or give "
       "the ",
       "cluster in the LaunchConfig");
}

void Recording::count(UpdateReport& report) {
  const bool direct = is_direct();
  if (direct) report = {Route::unchanged, 0, 0, "the step ran straight in the stream"};
  const std::array counts{&stats_.unchanged, &stats_.patched, &stats_.whole,
                          &stats_.cached,    &stats_.rebuilt, &stats_.partial};
  ++*(direct ? &stats_.direct : counts.at(static_cast<std::size_t>(report.route)));
  execs_.count_step(report.route);
  ++stats_.steps;
}

void Recording::end_step() noexcept {
  writer_.clear();
  for (StepPart& part : last_.all()) part.settle();
  make_blank(call_);
  make_blank(laid_out_);
  execs_.settle(last_.all());
  launched_ = 0;
  ran_code_ = false;
}

}  // namespace cudag::detail
