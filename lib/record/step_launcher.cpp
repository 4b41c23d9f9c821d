#include "record/step_launcher.hpp"

#include "backends/cuda/kernel_launch.hpp"
#include "backends/cuda/live_allocations.hpp"
#include "capture/stream_capture.hpp"
#include "driver/stream_state.hpp"
#include "exec/raw_pointers.hpp"
#include "graph/live_node.hpp"
#include "kinds/fields.hpp"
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

void StepLauncher::run_directly(const CaptureOptions& options, const Work& call) {
  const Stream& stream = options.stream ? *options.stream : stream_;
  if (stream != stream_) stream.wait(stream_.record());
  const ContextScope context{location_.device().ordinal()};
  const auto join = [&] {
    if (stream != stream_) stream_.wait(stream.record());
    const Entered entered{backend_};
    backend_.mark(stream_);
  };
  try {
    const Called called = call_routine(as<StreamRoutine>(call.op->subject), stream.native_handle(), call);
    if (called.copies) keep_alive_.hold(called.copies);
    refuse_unread(called.unread);
  } catch (...) {
    join();
    throw;
  }
  join();
}

void StepLauncher::wait_for_writers(ByteRange pageable) {
  wait_for_launches_that_write(pageable);
  if (!std::exchange(host_work_, false)) return;
  const Entered entered{backend_};
  const AwaitedWork awaited;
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
    return add_to(report, execs_.update(part, ordinal));
  }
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
  if (parts.size() != 1 || parts[0].form != StepPart::Form::calls) backend_.check_launch(stream_);
  Bytes scratch;
  for (StepPart& part : parts) {
    if (part.exec != nullptr) part.exec->launch(backend_, stream_);
    switch (part.form) {
      case StepPart::Form::calls:
        host_work_ = host_work_ || part.calls.has_host_work() || location_.is_host();
        break;
      case StepPart::Form::captured:
        host_work_ = host_work_ || part.captured.summary.has_host_work();
        break;
      case StepPart::Form::pageable:
        // The driver may read the memory at once, and an earlier call may be about to write it.
        if (std::exchange(host_work_, false)) wait_for(stream_);
        [[fallthrough]];
      case StepPart::Form::direct:
        backend_.queue(resolve(part.direct, WithoutExec{}, scratch), stream_);
        host_work_ = host_work_ || part.direct.kind == NodeKind::host;
        break;
    }
    if (part.read_backs.empty()) continue;
    const AwaitedWork awaited;
    backend_.wait_for_results();
    for (const ReadBack& read_back : part.read_backs)
      std::copy_n(read_back.staged, read_back.bytes, read_back.target);
  }
  if (location_.is_device()) UserAllocations::release_freed();
}

}  // namespace cudag::detail
