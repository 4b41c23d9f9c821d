#include "driver/context.hpp"
#include "driver/event_state.hpp"
#include "driver/launch_record.hpp"
#include "driver/ordered_frees.hpp"
#include "driver/pending_step.hpp"
#include "driver/release_thread.hpp"
#include "driver/stream_state.hpp"
#include "support/fail.hpp"
#include "support/internals.hpp"

namespace cudag {
namespace detail {

StreamState::StreamState(Location where, const StreamOptions& options) : location{where} {
  if (where.is_host()) {
    queue.emplace();
    return;
  }
  const DeviceScope scope{where.device().ordinal()};
  native = make_stream(options.non_blocking ? CU_STREAM_NON_BLOCKING : CU_STREAM_DEFAULT).release();
}

StreamState::~StreamState() {
  if (native == nullptr) return;
  queue_parked_frees(native);
  quietly_on(location.device().ordinal(), [this] { cu::StreamDestroy(native); });
}

void catch_up(const Stream& stream) {
  launch_pending_steps(&stream);
  const auto& state = Internals::state(stream);
  if (!state || !state->queue) queue_parked_frees(Internals::raw(stream));
}

void wait_for(const Stream& stream) {
  catch_up(stream);
  const auto& state = Internals::state(stream);
  const std::uint64_t start = unique_number();
  if (state && state->queue) {
    if (state->queue->is_current())
      fail(Errc::unsupported, "a host callable cannot wait for the stream that runs it");
    state->queue->push()->wait();
  } else {
    const DeviceScope scope{stream.location().device().ordinal()};
    const AwaitedWork awaited;
    cu::StreamSynchronize(Internals::raw(stream));
  }
  if (state) state->last_wait = start;
}

void check_stream(const Stream& stream, Location location) {
  const auto& state = Internals::state(stream);
  const bool fits = state ? state->location == location || (state->location.is_host() && location.is_host())
                          : location.is_device();
  if (fits) return;
  fail(Errc::bad_argument, "the exec runs on ", to_string(location), ", but the stream is ",
       state ? text("on ", to_string(state->location)) : "a raw CUDA stream");
}

}  // namespace detail

Stream::Stream(Location location, const StreamOptions& options)
    : state_{std::make_shared<detail::StreamState>(location, options)}, raw_{state_->native} {}

void Stream::sync() const {
  detail::wait_for(*this);
  detail::release_passed();
  if (raw_ != nullptr || !state_) detail::queue_parked_frees(raw_);
  detail::rethrow_host_error(*this);
}

Event Stream::record(EventOptions options) const {
  const Event event{options};
  record(event);
  return event;
}

void Stream::record(const Event& event) const {
  detail::catch_up(*this);
  const detail::EventState& state = *Internals::state(event);
  if (state_ && state_->queue) return state.recorded(state_->queue->push(), state_->faults);
  const int device = location().device().ordinal();
  const DeviceScope scope{device};
  state.record(device, raw_);
  state.recorded(nullptr, state_ ? state_->faults : nullptr);
}

void Stream::wait(const Event& event) const {
  detail::catch_up(*this);
  const auto& state = Internals::state(event);
  if (state_ && state_->queue) {
    state_->queue->push([point = state->latest()] { point.wait_quietly(); });
    return;
  }
  const int device = location().device().ordinal();
  const DeviceScope scope{device};
  state->check_device_can_wait();
  // Without a `CUevent` there is no record to wait for, and creating one would tie it to this device.
  if (CUevent native = state->latest().native) cu::StreamWaitEvent(raw_, native, 0);
}

Location Stream::location() const {
  if (state_) return state_->location;
  const Device current = Device::current();
  if (Device::count() == 1 || raw_ == nullptr || raw_ == CU_STREAM_LEGACY || raw_ == CU_STREAM_PER_THREAD)
    return current;
  // Go through the context, since asking for the stream's device would invalidate a capture of the stream.
  const DeviceScope scope{current.ordinal()};
  return Device{detail::device_of(detail::context_of_stream(raw_))};
}

cudaStream_t Stream::native_handle() const {
  if (state_ && state_->queue) fail(Errc::unsupported, "a stream on the host has no CUDA stream");
  return raw_;
}

}  // namespace cudag
