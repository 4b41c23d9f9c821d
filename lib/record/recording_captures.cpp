// The members of `Recording` that add tasks and captures, and so call the user's functions.

#include "capture/stream_capture.hpp"
#include "kinds/fields.hpp"
#include "record/recording.hpp"
#include "record/task_state.hpp"

namespace cudag::detail {

void Recording::add_task(CaptureOptions options, bool objects_show_state, std::uintptr_t frame) {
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

void Recording::add_capture(CaptureOptions options, const StreamRoutine& function, std::uintptr_t frame) try {
  check_capturable(options);
  options.allow_empty = true;
  options.pageable_sources = options.pageable_sources || options_.pageable_sources;
  Op call = with_subject(NodeKind::task, immortal(function));
  call_now(options, call, frame);
} catch (...) {
  discard();
  throw;
}

std::optional<CUstream> Recording::own_stream() const noexcept {
  CUstream raw = Internals::raw(stream);
  return raw == nullptr || raw == CU_STREAM_LEGACY ? std::nullopt : std::optional{raw};
}

void Recording::check_capturable(const CaptureOptions& options) const {
  if (location_.is_host())
    fail(Errc::unsupported, "captured work has no host form: record in a stream of a device");
  const int device = location_.device().ordinal();
  if (const int other = device_for(options, device); other != device)
    fail(Errc::bad_argument, "the stream to capture is on device ", other, ", and the recorder's on device ",
         device);
}

void Recording::call_now(const CaptureOptions& options, Op& call, std::uintptr_t frame) {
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
    const std::optional<CUstream> captured = options.stream ? options.stream->native_handle() : own_stream();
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

void Recording::run_directly(const CaptureOptions& options, const Op& call) {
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

}  // namespace cudag::detail
