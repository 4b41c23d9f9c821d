#include "driver/context.hpp"
#include "driver/event_state.hpp"
#include "driver/reaper.hpp"
#include "driver/stream_state.hpp"
#include "support/fail.hpp"
#include "support/internals.hpp"

namespace cudag {
namespace detail {

StreamState::StreamState(Location where) : location{where} {
  if (where.is_host()) {
    queue.emplace();
    return;
  }
  const DeviceScope scope{where.device().ordinal()};
  native = make_stream().release();
}

StreamState::~StreamState() {
  if (native != nullptr) quietly_on(location.device().ordinal(), [this] { cu::StreamDestroy(native); });
}

void wait_for(const Stream& stream) {
  const auto& state = Internals::state(stream);
  if (state && state->queue) {
    if (state->queue->is_current())
      fail(Errc::unsupported, "a host callable cannot wait for the stream that runs it");
    state->queue->push()->wait();
    return;
  }
  const DeviceScope scope{stream.location().device().ordinal()};
  const AwaitedWork awaited;
  cu::StreamSynchronize(Internals::raw(stream));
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

Stream::Stream(Location location)
    : state_{std::make_shared<detail::StreamState>(location)}, raw_{state_->native} {}

void Stream::sync() const {
  detail::wait_for(*this);
  detail::release_passed();
  if (state_) state_->faults->rethrow();
}

Event Stream::record(EventOptions options) const {
  const Event event{options};
  record(event);
  return event;
}

void Stream::record(const Event& event) const {
  const detail::EventState& state = *Internals::state(event);
  if (state_ && state_->queue) return state.recorded(state_->queue->push(), state_->faults);
  const int device = location().device().ordinal();
  const DeviceScope scope{device};
  state.record(device, raw_);
  state.recorded(nullptr, state_ ? state_->faults : nullptr);
}

void Stream::wait(const Event& event) const {
  const auto& state = Internals::state(event);
  if (state_ && state_->queue) {
    state_->queue->push([point = state->latest()] { point.wait_quietly(); });
    return;
  }
  const int device = location().device().ordinal();
  const DeviceScope scope{device};
  state->check_device_can_wait();
  // Without a record there is nothing to wait for, and the event must be left to the device that makes one.
  if (CUevent native = state->latest().native) cu::StreamWaitEvent(raw_, native, 0);
}

Location Stream::location() const {
  if (state_) return state_->location;
  const Device current = Device::current();
  if (Device::count() == 1 || raw_ == nullptr || raw_ == CU_STREAM_LEGACY || raw_ == CU_STREAM_PER_THREAD)
    return current;
  // Asking for the device itself would spoil a capture of the stream.
  const DeviceScope scope{current.ordinal()};
  CUcontext context = nullptr;
  cu::StreamGetCtx(raw_, &context);
  return Device{detail::device_of(context)};
}

cudaStream_t Stream::native_handle() const {
  if (state_ && state_->queue) fail(Errc::unsupported, "a stream on the host has no CUDA stream");
  return raw_;
}

}  // namespace cudag
