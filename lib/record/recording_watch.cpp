// The members of `Recording` that keep other work in the stream from overtaking a step's pending calls.

#include "record/recording.hpp"

namespace cudag::detail {

void Recording::launch_early() {
  failing_next_submit([this, frame = address(__builtin_frame_address(0))] { launch_so_far(frame); });
}

HostConflict Recording::conflict_with(const HostAccess& access) {
  // The caller then waits for the calls that have gone straight to the stream, as for any launch.
  if (queuing_) note_launches();
  if (queuing_ && busy()) launcher_.expect_more();
  return writer_.pending_footprint().conflict_with(access);
}

void Recording::pause_watch() {
  if (open_) failing_next_submit([this] { unordered_.stop(); });
}

void Recording::resume_watch() {
  if (open_ && watches_device_) failing_next_submit([this] { unordered_.start(); });
}

void Recording::release(std::unique_ptr<Retired> kept) noexcept {
  // CUDA's frees wait for the device, or are in stream order.
  if (location_.is_host()) backend_->retire(std::move(kept));
}

void Recording::begin_watching() try {
  enter_stream();
  refresh_clusters();
  // An event cannot be recorded once the watch has begun.
  if (std::exchange(queuing_, false)) note_launches();
  if (watches_device_) unordered_.start();
  open_ = true;
} catch (...) {
  if (!writer_.has_pending()) close();
  throw;
}

void Recording::enter_stream() {
  if (listed()) return adopt();
  if (!options_.watch_stream) return;
  launch_pending_steps(&stream);
  enlist();
}

void Recording::close() noexcept {
  unordered_.abandon();
  raw_.clear();
  open_ = queuing_ = false;
  delist();
}

}  // namespace cudag::detail
