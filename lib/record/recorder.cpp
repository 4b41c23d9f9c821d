#include "record/recording.hpp"

namespace cudag {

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

void Recorder::add_replay(const CaptureOptions& options, const detail::ReplayKey& key,
                          const detail::StreamRoutine& function) {
  recording().add_replay(options, key, function, detail::address(__builtin_frame_address(0)));
}
void Recorder::forget_key(const detail::ReplayKey& key) { recording().forget(&key); }
void Recorder::forget_all() { recording().forget(nullptr); }

UpdateReport Recorder::submit() { return recording().submit(detail::address(__builtin_frame_address(0))); }
void Recorder::wait() { recording().wait(detail::address(__builtin_frame_address(0))); }
void Recorder::discard() {
  const bool started = recording().has_started_early();
  recording_->discard();
  if (!started) return;
  fail(Errc::unsupported,
       "the first calls of the step have been launched, and only the others were dropped. To discard whole "
       "steps, ",
       "set RecorderOptions::graphs = Graphs::always, and discard before any wait, read or other work in the "
       "stream");
}
GraphDef Recorder::graph() const { return recording().graph(); }
RecorderStats Recorder::stats() const { return (recording_ ? *recording_ : recording()).stats(); }

}  // namespace cudag
