#include "driver/context.hpp"

#include <mutex>
#include <tuple>
#include <vector>

namespace cudag::detail {
namespace {

/// Keeps streams, events or graphs for reuse, since they are costly to create.
template <class Handle>
class Pool {
 public:
  Handle take() {
    const std::scoped_lock lock{mutex_};
    Handle handle = nullptr;
    if (free_.empty()) {
      // Reserve room for every handle that exists, so that giving one back cannot fail.
      if (free_.capacity() <= made_) free_.reserve(2 * made_ + 1);
      make(handle);
      ++made_;
    } else {
      handle = free_.back();
      free_.pop_back();
    }
    return handle;
  }

  void give(Handle handle) noexcept {
    const std::scoped_lock lock{mutex_};
    free_.push_back(handle);
  }

 private:
  static void make(CUstream& stream) { stream = make_stream().release(); }
  static void make(CUevent& event) { event = make_event().release(); }
  static void make(CUgraph& graph) { cu::GraphCreate(&graph, 0); }

  std::mutex mutex_;
  std::vector<Handle> free_;
  std::size_t made_ = 0;
};

struct DeviceState {
  std::atomic<CUcontext> context{nullptr};
  std::mutex mutex;
  int most_urgent_priority = 0;
  std::tuple<Pool<CUstream>, Pool<CUevent>, Pool<CUgraph>> pools;
};

void open(DeviceState& state, int device) {
  const std::scoped_lock lock{state.mutex};
  if (state.context.load(std::memory_order_relaxed) != nullptr) return;
  const CaptureModeScope relaxed{CU_STREAM_CAPTURE_MODE_RELAXED};
  CUcontext context = nullptr;
  CUcontext previous = nullptr;
  cu::DevicePrimaryCtxRetain(&context, device);
  cu::CtxGetCurrent(&previous);
  cu::CtxSetCurrent(context);
  cu::CtxGetStreamPriorityRange.quietly(nullptr, &state.most_urgent_priority);
  cu::CtxSetCurrent(previous);
  state.context.store(context, std::memory_order_release);
}

DeviceState& state_of(int device) {
  static auto& states = *new std::vector<DeviceState>(static_cast<std::size_t>(device_count()));
  if (static_cast<std::size_t>(device) >= states.size()) check_device(device);
  DeviceState& state = states[static_cast<std::size_t>(device)];
  if (state.context.load(std::memory_order_acquire) == nullptr) open(state, device);
  return state;
}

}  // namespace

CUcontext context_of(int device) { return state_of(device).context.load(std::memory_order_relaxed); }

int most_urgent_priority(int device) { return state_of(device).most_urgent_priority; }

int device_of(CUcontext context) {
  CUcontext previous = nullptr;
  cu::CtxGetCurrent(&previous);
  // Nodes and streams give a green context's own handle, which is no context until it has been converted.
  if (cu::CtxSetCurrent.attempt(context) == CUDA_ERROR_INVALID_CONTEXT) {
    CUcontext converted = nullptr;
    cu::CtxFromGreenCtx(&converted, reinterpret_cast<CUgreenCtx>(context));
  }
  cu::CtxSetCurrent(previous);
  const ContextScope scope{context};
  CUdevice device = 0;
  cu::CtxGetDevice(&device);
  return device;
}

bool can_reach(int device, int peer) {
  int possible = 0;
  cu::DeviceCanAccessPeer(&possible, device, peer);
  return possible != 0;
}

CUcontext context_of_stream(CUstream stream) {
  // Drivers 12.8 and 12.9 fail the older version of this call, which has no green context parameter.
  CUcontext context = nullptr;
  CUgreenCtx green = nullptr;
  cu::StreamGetCtx(stream, &context, &green);
  if (green != nullptr) cu::CtxFromGreenCtx(&context, green);
  return context;
}

void wait_for_device() {
  CUdeviceptr token = 0;
  // `cuMemFree` waits for the device. If no memory is left to allocate, fall back on `cuCtxSynchronize`.
  cu::MemAlloc.attempt(&token, 1) == CUDA_SUCCESS ? cu::MemFree(token) : cu::CtxSynchronize();
}

OwnedEvent make_event() {
  CUevent event = nullptr;
  cu::EventCreate(&event, CU_EVENT_DISABLE_TIMING);
  return OwnedEvent{event};
}

OwnedStream make_stream(CUstream_flags flags) {
  CUstream stream = nullptr;
  cu::StreamCreate(&stream, flags);
  return OwnedStream{stream};
}

template <class Handle>
Spare<Handle>::Spare(int device)
    : device_{device}, handle_{std::get<Pool<Handle>>(state_of(device).pools).take()} {}

template <class Handle>
Spare<Handle>::~Spare() {
  if (handle_ != nullptr) std::get<Pool<Handle>>(state_of(device_).pools).give(handle_);
}

template class Spare<CUstream>;
template class Spare<CUevent>;
template class Spare<CUgraph>;

}  // namespace cudag::detail
