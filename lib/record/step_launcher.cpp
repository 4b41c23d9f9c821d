#include "record/step_launcher.hpp"

#include "backends/cuda/kernel_launch.hpp"
#include "backends/cuda/live_allocations.hpp"
#include "capture/stream_capture.hpp"
#include "driver/stream_state.hpp"
#include "exec/raw_pointers.hpp"
#include "graph/live_node.hpp"
#include "kinds/fields.hpp"
#include "memory/memory.hpp"
#include "support/exit.hpp"

namespace cudag::detail {

void StepLauncher::launch(std::span<StepPart> parts, std::size_t first, std::uintptr_t frame,
                          UpdateReport& report) try {
  for (std::size_t i = 0; i < parts.size(); ++i) prepare(parts[i], first + i, frame, report);
  if (options_.checked && location_.is_device()) check_pointers(parts);
  queue(parts);
} catch (...) {
  for (StepPart& part : parts) execs_.undo(part);
  throw;
}

void StepLauncher::begin_direct() {
  resume_queued_work();
  catch_up(stream_);
  const Entered entered{backend_, Calls::set_arguments};
  backend_.check_launch(stream_);
}

[[gnu::hot]] void StepLauncher::run_directly(Op& call) {
  const bool is_kernel = call.kind == NodeKind::kernel;
  const Entered entered{backend_, is_kernel ? Calls::set_arguments : Calls::any};
  blaming([&] { return node_label({}, call, none); },
          [&] {
            backend_.check(call, Op::inherited_device);
            queue_call({&call, call.fields.data()});
          });
}

void StepLauncher::queue_call(const Work& work) {
  const int operands = info(work.op->kind).operands;
  // The driver may read pageable memory at once, and an earlier host node may be about to write it.
  if (operands > 1 && host_work_ && allocation_id(source_of(work).data) == 0) {
    host_work_ = false;
    wait_for(stream_);
  }
  unmarked_ = keeps_alive_ = true;
  backend_.queue(work, stream_);
  host_work_ = host_work_ || work.op->kind == NodeKind::host;
}

void StepLauncher::run_directly(const CaptureOptions& options, const Work& call) {
  const Stream& stream = options.stream ? *options.stream : stream_;
  if (stream != stream_) stream.wait(stream_.record());
  const ContextScope context{location_.device().ordinal()};
  const auto join = [&] {
    unmarked_ = true;
    if (stream != stream_) stream_.wait(stream.record());
  };
  try {
    unmarked_ = true;
    const Called called = call_routine(as<StreamRoutine>(call.op->subject), stream.native_handle(), call);
    if (called.copies) keep_alive_.hold(called.copies);
    keeps_alive_ =
        keeps_alive_ || called.copies || !call.op->bindings.empty() || call.op->subject.use_count() > 0;
    refuse_unread(called.unread);
  } catch (...) {
    join();
    throw;
  }
  join();
}

void StepLauncher::mark() {
  if (!unmarked_) return;
  const Entered entered{backend_, Calls::set_arguments};
  mark_entered();
}

void StepLauncher::mark_entered() {
  keeps_alive_ = false;
  if (std::exchange(unmarked_, false)) backend_.mark(stream_);
}

void StepLauncher::wait_for_writers(ByteRange pageable) {
  wait_for_launches_that_write(pageable);
  if (!std::exchange(host_work_, false)) return;
  const Entered entered{backend_};
  const AwaitedWork awaited;
  mark_entered();
  backend_.wait();
}

void refuse_graph_symbols(const Op& op) {
  for_each_source(op, Resource::Sort::allocation, [](const ResourcePtr&) {
    fail(Errc::foreign_node, "a call takes a graph buffer, which only the graph that allocates it can use");
  });
  for_each_source(op, Resource::Sort::condition, [](const ResourcePtr&) {
    fail(Errc::foreign_node, "a call takes a condition, which only the graph that made it can use");
  });
}

void StepLauncher::prepare(StepPart& part, std::size_t ordinal, std::uintptr_t frame, UpdateReport& report) {
  const auto check_alive = [frame](std::uintptr_t at) {
    if (!is_dead_stack(at, frame)) return;
    fail(Errc::bad_argument,
         "a copy takes a variable of a function that has returned, and host memory is read "
         "and written at submit: keep it until then");
  };
  for (const ReadBack& read_back : part.read_backs) check_alive(address(read_back.target));
  if (part.form == StepPart::Form::calls || part.form == StepPart::Form::captured) {
    if (part.form == StepPart::Form::calls && part.calls.size() == 0) return;
    if (part.form == StepPart::Form::captured) {
      std::ranges::for_each(part.captured.summary.pageable_sources, check_alive);
      for (const CaptureSummary::PageableTarget& target : part.captured.summary.pageable_targets)
        check_alive(target.bytes.begin);
    }
    return update(part, ordinal, report);
  }
  if (part.form == StepPart::Form::replayed) return;
  refuse_graph_symbols(part.direct);
  Bytes scratch;
  const Entered entered{backend_};
  blaming([&] { return node_label({}, part.direct, none); },
          [&] {
            const Work work = resolve(part.direct, WithoutExec{}, scratch);
            check_fields(work);
            backend_.check(part.direct, Op::inherited_device);
            if (work.op->kind == NodeKind::kernel) prepare_launch(work, location_.device().ordinal());
            if (info(work.op->kind).operands > 0) check_alive(address(target_of(work).data));
            if (info(work.op->kind).operands > 1) check_alive(address(source_of(work).data));
          });
}

void StepLauncher::update(StepPart& part, std::size_t ordinal, UpdateReport& report) {
  if (adaptive_ == nullptr) return add_to(report, execs_.update(part, ordinal));
  const bool is_log = part.form == StepPart::Form::calls;
  const std::size_t nodes = is_log ? part.calls.size() : part.captured.summary.nodes.size();
  const bool was_refused = is_log && part.work;
  if (!part.work) part.work = mixed(mixed(part.calls.outline().hash, part.calls.subjects()), ordinal);
  StepFacts& step = adaptive_->step;
  step.calls += nodes;
  step.work = mixed(step.work, *part.work);
  // The batches of a step that does not recur may be equal by chance, and get no exec for that.
  part.batched =
      is_log && part.calls.can_be_batched() && !adaptive_->needs_execs() &&
      (was_refused || !adaptive_->admission.admits(*part.work, nodes) || !adaptive_->policy.steps_recur());
  if (part.batched) {
    if (report.route != Route::direct)
      add_to(report, {Route::direct, 0, 0, "the work is new, or has not yet paid for an exec of its own"});
    return;
  }
  Stopwatch watch;
  UpdateReport updated = execs_.update(part, ordinal);
  if (updated.route == Route::rebuilt || updated.route == Route::partial) {
    const Seconds taken = watch.lap();
    if (!adaptive_->admission.note_instantiation(*part.work, nodes, taken)) step.unplanned += taken;
    step.instantiating += taken;
  }
  add_to(report, std::move(updated));
}

void StepLauncher::queue_batched(const CallLog& calls) {
  LaunchBatcher& batcher = adaptive_->batcher;
  CUstream stream = Internals::raw(stream_);
  auto edge = calls.outline().edges.begin();
  unmarked_ = keeps_alive_ = true;
  try {
    calls.for_each([&](std::uint32_t position, const Work& call) {
      const bool has_edge = edge != calls.outline().edges.end() && edge->to == position;
      const bool overlaps = has_edge && (edge++)->link.kind != EdgeKind::full;
      blaming([&] { return node_label({}, *call.op, position); },
              [&] {
                backend_.check(*call.op, Op::inherited_device);
                batcher.add(call, stream, overlaps);
              });
    });
  } catch (...) {
    batcher.flush(stream);  // A stream would have run the calls before the one that failed.
    throw;
  }
  batcher.flush(stream);
}

void StepLauncher::check_pointers(std::span<const StepPart> parts) const {
  for (const StepPart& part : parts) {
    // An unreadable capture may allocate memory that does not exist yet.
    if (part.form == StepPart::Form::captured && !part.captured.summary.readable) return;
    if (part.exec == nullptr) continue;
    for (const Program* program : part.exec->programs()) {
      RawPointers pointers{location_.device().ordinal()};
      pointers.note(*program);
      pointers.check(*program);
    }
  }
}

void StepLauncher::queue(std::span<StepPart> parts) {
  resume_queued_work();
  catch_up(stream_);
  const Entered entered{backend_};
  if (parts.size() != 1 || parts[0].form != StepPart::Form::calls || parts[0].batched)
    backend_.check_launch(stream_);
  Bytes scratch;
  for (StepPart& part : parts) {
    if (part.exec != nullptr) {
      part.exec->launch(backend_, stream_);
      unmarked_ = keeps_alive_ = false;
    }
    switch (part.form) {
      case StepPart::Form::calls:
        if (part.batched) queue_batched(part.calls);
        host_work_ = host_work_ || part.calls.has_host_work() || location_.is_host();
        break;
      case StepPart::Form::replayed:
        unmarked_ = keeps_alive_ = true;
        part.replay->exec.launch(Internals::raw(stream_), {});
        [[fallthrough]];
      case StepPart::Form::captured:
        host_work_ = host_work_ || part.native()->summary.has_host_work();
        break;
      case StepPart::Form::pageable:
        queue_call(resolve(part.direct, WithoutExec{}, scratch));
        break;
    }
    if (part.read_backs.empty()) continue;
    const AwaitedWork awaited;
    mark_entered();
    backend_.wait_for_results();
    for (const ReadBack& read_back : part.read_backs)
      std::copy_n(read_back.staged, read_back.bytes, read_back.target);
  }
  if (location_.is_device()) drop_freed_allocations();
}

}  // namespace cudag::detail
