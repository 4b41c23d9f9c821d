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

template <class Capture>
auto Recording::while_capturing(const CaptureOptions& options, const Capture& capture) {
  if (options.stream && *options.stream != stream && own_stream()) {
    open();  // The function has no business in the recorder's stream.
  } else {
    dropping_step([this] { unordered_.stop(); });
    open_ = false;
  }
  try {
    enter_stream();
    refresh_clusters();
    if (queuing_) note_launches();  // An event cannot be recorded once the capture has begun.
    const Busy busy{*this};
    queuing_ = false;
    return capture(options.stream ? options.stream->native_handle() : own_stream());
  } catch (...) {
    writer_.has_pending() ? open() : close();
    throw;
  }
}

bool Recording::has_been_captured(const Op& call) {
  const Resource& function = *call.subject;
  if (std::ranges::count(captured_kinds_, &typeid(function)) > 0) return true;
  captured_kinds_.push_back(&typeid(function));
  return false;
}

void Recording::call_now(const CaptureOptions& options, Op& call, std::uintptr_t frame) {
  refuse_graph_symbols(call);
  keep_alive_.keep(call);
  if (call.subject.use_count() > 0 || !call.bindings.empty()) keep_alive_.hold(std::make_shared<Op>(call));
  memory_.add_unknown();
  ++captures_;
  if (must_be_direct() || (adaptive_ && has_been_captured(call) && is_direct()))
    return run_directly(options, call);

  StepWriter::CaptureHooks hooks{[this](ByteRange read) { launcher_.wait_for_writers(read); }, {}, {}};
  if (adaptive_ && own_stream() && (!options.stream || *options.stream == stream)) {
    hooks.launch = [this] {
      dropping_step([this] {
        flush(0);
        note_launches();
      });
      enter_stream();
    };
    hooks.go_direct = [this] {
      launcher_.expect_more();
      queuing_ = true;
      note_unlogged_work();
    };
  }
  const bool is_due = while_capturing(options, [&](std::optional<CUstream> captured) {
    return writer_.capture(call, captured, options, frame, std::move(hooks));
  });
  if (queuing_) return note_launches();  // The function has left its capture.
  // A step's last capture is usually its last call, and holding it would only cost a watch on the stream.
  const bool is_likely_last = adaptive_ && captures_ == last_captures_;
  if (is_due || ((is_direct() || is_likely_last) && writer_.has_pending())) return launch_so_far(frame);
  if (!writer_.has_pending()) return close();
  open();
  launch_if_due();
}

void Recording::add_replay(CaptureOptions options, const ReplayKey& key, const StreamRoutine& function,
                           std::uintptr_t frame) try {
  check_capturable(options);
  options.pageable_sources = options.pageable_sources || options_.pageable_sources;
  const auto call = [&] { return with_subject(NodeKind::task, immortal(function)); };
  memory_.add_unknown();
  if (must_be_direct()) return run_directly(options, call());

  ReplayCache::Entry& entry = replays_.use(key);
  std::shared_ptr<Replay> replay = entry.replay;
  if (!replay) {
    // Keys that push each other out of the cache are instantiated only as often as the allowance pays for.
    if (adaptive_ && (!entry.recurs || (entry.evicted_nodes > 0 &&
                                        !adaptive_->allowance.covers_exec_of(entry.evicted_nodes)))) {
      add_to(report_, {Route::direct, 0, 0,
                       entry.recurs ? "the key lost its exec to others in the cache" : "the key is new"});
      return run_directly(options, call());
    }
    Stopwatch watch;
    replay = while_capturing(options, [&](std::optional<CUstream> captured) {
      return writer_.capture_to_replay(call(), captured, options, frame);
    });
    if (adaptive_ && entry.evicted_nodes > 0) adaptive_->allowance.spend(watch.lap());
    replays_.keep(entry, replay);
    execs_.leave_room(replays_.nodes());
    add_to(report_, {Route::rebuilt, replay->captured.summary.nodes.size(), 1, "the key had no exec"});
  } else if (replay.get() != last_replay_) {
    add_to(report_, {Route::cached, 0, 0, {}});
  }
  last_replay_ = replay.get();

  const CaptureSummary& summary = replay->captured.summary;
  const bool is_due =
      adaptive_ || (options_.watch_stream && (summary.records_events || summary.waits_for_events));
  is_due ? refresh_clusters() : open();
  for (const std::uintptr_t at : replay->addresses) raw_.note(at);
  writer_.add_replay(std::move(replay));
  if (is_due) launch_so_far(frame);
} catch (...) {
  discard();
  throw;
}

void Recording::forget(const ReplayKey* key) {
  replays_.forget(key);
  execs_.leave_room(replays_.nodes());
}

void Recording::run_directly(const CaptureOptions& options, const Op& call) {
  begin_direct();
  const Busy busy{*this};
  note_unlogged_work();
  Bytes scratch;
  const Work work = resolve(call, WithoutExec{}, scratch);
  if (!relays() || !own_stream()) return launcher_.run_directly(options, work);
  const LaunchRelay::Open relay = writer_.relay(*own_stream());
  launcher_.run_directly(options, work);
}

}  // namespace cudag::detail
