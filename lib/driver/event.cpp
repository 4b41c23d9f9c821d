#include <cudag/device.hpp>

#include "driver/context.hpp"
#include "driver/event_state.hpp"
#include "driver/release_thread.hpp"
#include "support/fail.hpp"

namespace cudag {
namespace detail {

bool EventPoint::ready() const {
  resume_queued_work();
  if (mark) return mark->passed();
  if (native == nullptr) return true;
  const DeviceScope scope{device};
  const CUresult result = cu::EventQuery.attempt(native);
  if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY) fail_driver("cuEventQuery", result);
  return result == CUDA_SUCCESS;
}

void EventPoint::wait() const {
  if (mark) {
    mark->wait();
  } else if (native != nullptr) {
    const DeviceScope scope{device};
    const AwaitedWork awaited;
    cu::EventSynchronize(native);
  }
}

void EventPoint::wait_quietly() const noexcept {
  try {
    wait();
  } catch (...) {  // NOLINT(bugprone-empty-catch): the device's own next sync reports it.
  }
}

EventState::~EventState() {
  if (owned_ && native_ != nullptr) quietly_on(device_, [this] { cu::EventDestroy(native_); });
}

bool EventState::same_as(const Resource& other) const {
  const auto* peer = dynamic_cast<const EventState*>(&other);
  return peer != nullptr && !owned_ && !peer->owned_ && native_ == peer->native_;
}

CUevent EventState::on(int device) const {
  const std::scoped_lock lock{mutex_};
  if (native_ == nullptr) {
    const DeviceScope scope{device};
    cu::EventCreate(&native_, (options.timing ? 0U : unsigned{CU_EVENT_DISABLE_TIMING}) |
                                  (options.blocking_sync ? unsigned{CU_EVENT_BLOCKING_SYNC} : 0U));
    device_ = device;
  }
  return native_;
}

CUevent EventState::to_record_on(int device) const {
  CUevent native = on(device);
  if (owned_ && device_ != device) {
    fail(Errc::unsupported, "its event belongs to device ", device_, ", which used it first, and cannot be ",
         "recorded on device ", device,
         ": record it there before any graph that waits for it is instantiated");
  }
  return native;
}

void EventState::record(int device, CUstream stream) const {
  CUevent native = on(device);
  if (!owned_ || device_ == device || is_capturing(stream)) return cu::EventRecord(native, stream);
  // The event belongs to another device, and cannot be replaced because graphs may hold it. Record it in a
  // stream of its own device that waits for `stream`.
  const SpareEvent here{device};
  cu::EventRecord(here, stream);
  const DeviceScope home{device_};
  const OwnedStream follower = make_stream();
  cu::StreamWaitEvent(follower.get(), here, 0);
  cu::EventRecord(native, follower.get());
}

void EventState::recorded(std::shared_ptr<const HostMark> mark,
                          std::shared_ptr<FaultBox> faults) const noexcept {
  const std::scoped_lock lock{mutex_};
  mark_.swap(mark);
  faults_.swap(faults);
}

EventPoint EventState::latest() const {
  const std::scoped_lock lock{mutex_};
  return {shared_from_this(), mark_, faults_, native_, device_};
}

void EventState::check_device_can_wait() const {
  const std::scoped_lock lock{mutex_};
  if (mark_ && !mark_->passed()) {
    fail(Errc::unsupported,
         "a device cannot wait for an event that was recorded on the host: call its sync() first");
  }
}

}  // namespace detail

Event::Event(EventOptions options) : state_{std::make_shared<detail::EventState>(options)} {}

EventOptions Event::options() const noexcept { return state_->options; }

bool Event::ready() const { return state_->latest().ready(); }

void Event::sync() const {
  const detail::EventPoint point = state_->latest();
  point.wait();
  detail::release_passed();
  if (point.faults) point.faults->rethrow();
}

Milliseconds Event::elapsed_since(const Event& start) const {
  if (!state_->options.timing || !start.state_->options.timing) {
    fail(Errc::bad_argument, "elapsed_since needs events that were made with timing");
  }
  const detail::EventPoint from = start.state_->latest();
  const detail::EventPoint to = state_->latest();
  if (from.mark && to.mark) return to.mark->wait() - from.mark->wait();
  float milliseconds = 0;
  CUresult result = CUDA_ERROR_INVALID_HANDLE;
  if (!from.mark && !to.mark && from.native != nullptr && to.native != nullptr) {
    from.wait();
    to.wait();
    const DeviceScope scope{to.device};
    result = cu::EventElapsedTime.attempt(&milliseconds, from.native, to.native);
  }
  if (result == CUDA_ERROR_INVALID_HANDLE) {
    fail(Errc::bad_argument, "elapsed_since needs two events that were both recorded, in the same place");
  }
  if (result != CUDA_SUCCESS) detail::fail_driver("cuEventElapsedTime", result);
  return Milliseconds{milliseconds};
}

cudaEvent_t Event::native_handle() const { return state_->on(Device::current().ordinal()); }

}  // namespace cudag
