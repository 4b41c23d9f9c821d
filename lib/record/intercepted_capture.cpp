#include "record/intercepted_capture.hpp"

#include <algorithm>
#include <atomic>

#include "batch/runtime_launch.hpp"
#include "capture/capture_guards.hpp"
#include "capture/read_graph.hpp"
#include "driver/launch_record.hpp"
#include "memory/memory.hpp"
#include "memory/staging.hpp"
#include "record/launch_relay.hpp"
#include "support/fail.hpp"

namespace cudag::detail {
namespace {

constinit std::atomic<bool> intercepting{false};
constinit thread_local InterceptedCapture* open_capture = nullptr;

/// Calls `action` with this thread's open capture, if there is one.
template <class Action>
void in_capture(const Action& action) noexcept {
  InterceptedCapture* capture = open_capture;
  if (capture == nullptr) return;
  try {
    action(*capture);
  } catch (...) {
    capture->keep_failure();
  }
}

/// Otherwise does what precedes any other work in `stream`.
template <class Action>
void in_capture_or_after_pending(cudaStream_t stream, const Action& action) noexcept {
  in_capture([stream](InterceptedCapture& capture) { capture.before_work_in(stream); });
  open_capture != nullptr ? in_capture(action) : launch_pending_calls(stream);
}

void launch_all_pending_calls() noexcept try {
  launch_pending_steps(nullptr);
} catch (...) {  // NOLINT(bugprone-empty-catch): the recorder has kept the failure.
}

/// A free that waits for a step.
class DeferredFree final : public Resource {
 public:
  DeferredFree(void* memory, cudaError_t (*free)(void*), int device) noexcept
      : memory_{memory}, free_{free}, device_{device} {}
  ~DeferredFree() override {
    quietly_on(device_, [this] { free_(memory_); });
  }

 private:
  void* memory_;
  cudaError_t (*free_)(void*);
  int device_;
};

}  // namespace

void refuse_external_record(const char* why) {
  fail(Errc::capture,
       "the capture failed: it records an event with cudaEventRecordExternal, which happens only ",
       "once the capture has ended, and ", why, ". End the capture after the record, and use the event then");
}

InterceptedCapture::InterceptedCapture(DivertedLaunches& launches, GraphUses& graph_uses,
                                       std::optional<CUstream> stream, bool pins_snapshots,
                                       std::function<void(ByteRange)> before_snapshot)
    : launches_{launches},
      graph_uses_{graph_uses},
      outer_{open_capture},
      pins_snapshots_{pins_snapshots},
      before_snapshot_{std::move(before_snapshot)},
      diverts_{intercepting && (!stream || is_plain_stream(*stream, launches.device()))} {
  open_capture = this;
}

InterceptedCapture::~InterceptedCapture() {
  launches_.stop();
  open_capture = outer_;
}

void InterceptedCapture::start(CUstream stream, cuuint64_t id) noexcept {
  id_ = id;
  stream_ = stream;
  snapshots_.clear();
  launches_.clear();
  if (diverts_) launches_.start(stream, id);
}

void InterceptedCapture::check() const {
  if (failure_) std::rethrow_exception(failure_);
  if (external_record_used_)
    refuse_external_record("it then waits for that event, asks after it or destroys it");
}

void InterceptedCapture::keep_failure() noexcept {
  if (!failure_) failure_ = std::current_exception();
}

CUgraph InterceptedCapture::graph_of(CUstream stream) const {
  CUstreamCaptureStatus status{};
  cuuint64_t id = 0;
  CUgraph graph = nullptr;
  const CUresult result =
      cu::StreamGetCaptureInfo.attempt(stream, &status, &id, &graph, nullptr, nullptr, nullptr);
  return result == CUDA_SUCCESS && status == CU_STREAM_CAPTURE_STATUS_ACTIVE && id == id_ ? graph : nullptr;
}

void InterceptedCapture::own(std::shared_ptr<const void> object) {
  if (!owned_) owned_ = std::make_shared<std::vector<std::shared_ptr<const void>>>();
  owned_->push_back(std::move(object));
}

[[gnu::hot]] bool InterceptedCapture::take(const RuntimeLaunch& launch) {
  // The cut comes before a launch, so that code which asks for the last node finds it.
  if (external_records_.empty() && launches_.is_time_to_cut(launch.config.stream, cut_weight_)) {
    open_capture = outer_;  // The cut may capture tasks, whose launches are not this capture's.
    try {
      cut_weight_ = cut_();
    } catch (...) {
      keep_failure();
      launches_.stop();
    }
    open_capture = this;
  }
  return launches_.take(launch);
}

void InterceptedCapture::before_work_in(CUstream stream) {
  const bool is_default = stream == nullptr || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
  if (is_default && stream != stream_) leave();
}

void InterceptedCapture::before_wait(std::optional<CUstream> stream) {
  !stream || *stream == stream_ ? leave() : before_work_in(*stream);
}

void InterceptedCapture::before_allocation() {
  if (forbids_allocations_) leave();
}

void InterceptedCapture::leave() {
  // An event that was recorded in the capture, and the capture's nodes, would mean nothing afterwards.
  if (!leave_ || failure_ || outer_ != nullptr || exposed_ || !plain_records_.empty() ||
      !external_records_.empty())
    return;
  open_capture = nullptr;
  was_left_ = true;
  try {
    std::exchange(leave_, nullptr)();
  } catch (...) {
    open_capture = this;
    was_left_ = false;
    launches_.stop();
    throw;
  }
}

void InterceptedCapture::note_query(CUstream stream, bool for_last_nodes) {
  CUgraph graph = graph_of(stream);
  if (graph == nullptr) return;
  exposed_ = true;
  if (for_last_nodes || graph_uses_.note_request(graph)) launches_.expose(stream);
}

void InterceptedCapture::note_graph_use(CUgraph graph, GraphUse use) {
  if (!graph_uses_.was_given(graph)) return;
  if (!graph_uses_.note_use(use)) {
    count_was_short_ = count_was_short_ || (use == GraphUse::counts_nodes && launches_.size() > 0);
    return;
  }
  launches_.expose_all();
  if (!count_was_short_) return;
  fail(Errc::capture, "the capture failed: it reads its graph, which it did not do in earlier steps, after ",
       "cudaGraphGetNodes gave it a count without the launches that cudag-intercept diverted. Record the "
       "step again, ",
       "since this recorder's counts now include them");
}

void InterceptedCapture::note_record(CUevent event, CUstream stream, unsigned flags) {
  std::erase(plain_records_, event);
  if (graph_of(stream) == nullptr) return note_outside_use(event);
  if (flags == cudaEventRecordExternal) return external_records_.push_back(event);
  plain_records_.push_back(event);
  // Another stream may fork from this event. A diverted launch is ordered before all nodes that are captured
  // after it, which would include that stream's. So later launches are captured instead of diverted.
  launches_.stop();
}

CUevent InterceptedCapture::note_wait(CUstream stream, CUevent event, unsigned flags) {
  if (std::ranges::count(plain_records_, event) > 0) return event;
  note_outside_use(event);
  const bool is_captured = graph_of(stream) != nullptr;
  // A library may have recorded the event, which makes this wait a fork.
  if (!is_captured) launches_.stop();
  if (!is_captured || flags != cudaEventWaitExternal || event == nullptr) return event;

  // The node waits when it runs, and by then the event may have been destroyed or recorded again.
  const DeviceScope scope{launches_.device()};
  const auto as_of_now = std::make_shared<SpareEvent>(launches_.device());
  const OwnedStream user = make_stream();
  cu::StreamWaitEvent(user.get(), event, 0);
  cu::EventRecord(*as_of_now, user.get());
  own(as_of_now);
  return *as_of_now;
}

void InterceptedCapture::note_outside_use(CUevent event) noexcept {
  external_record_used_ = external_record_used_ || std::ranges::count(external_records_, event) > 0;
}

const void* InterceptedCapture::note_copy(const void* source, std::size_t bytes, CUstream stream) {
  const auto* first = static_cast<const std::byte*>(source);
  if (!before_snapshot_ || bytes == 0) return source;
  const DeviceScope scope{launches_.device()};
  CUgraph graph = graph_of(stream);
  if (graph == nullptr || !is_pageable(first)) return source;
  const ByteRange original{address(first), address(first) + bytes};
  before_snapshot_(original);
  const auto copy = snapshot_of(first, bytes, pins_snapshots_);
  own(copy);
  snapshots_.push_back({original, address(copy.get()), node_count_of(graph)});
  return copy.get();
}

void announce_interception() noexcept { intercepting = true; }

[[gnu::hot]] bool divert(const RuntimeLaunch& launch) noexcept try {
  in_capture([&](InterceptedCapture& capture) { capture.before_work_in(launch.config.stream); });
  if (open_capture != nullptr) return open_capture->take(launch);
  launch_pending_calls(launch.config.stream);
  return LaunchRelay::offer(launch);
} catch (...) {
  return false;  // The real launch will say what is wrong.
}

void stop_diverting(cudaStream_t stream) noexcept {
  LaunchRelay::stop();
  in_capture_or_after_pending(stream, [](InterceptedCapture& capture) { capture.launches().stop(); });
}

void note_capture_query(cudaStream_t stream, bool for_last_nodes) noexcept {
  in_capture_or_after_pending(
      stream, [=](InterceptedCapture& capture) { capture.note_query(stream, for_last_nodes); });
}

void note_graph_use(cudaGraph_t graph, GraphUse use) noexcept {
  in_capture([=](InterceptedCapture& capture) { capture.note_graph_use(graph, use); });
}

void note_function_attribute(cudaFuncAttribute attribute, int value) noexcept {
  const bool limits_shared_memory = attribute == cudaFuncAttributeMaxDynamicSharedMemorySize;
  if (!limits_shared_memory && (attribute < cudaFuncAttributeRequiredClusterWidth ||
                                attribute > cudaFuncAttributeRequiredClusterDepth))
    return;
  if (!limits_shared_memory) LaunchRelay::stop();
  if (open_capture == nullptr) return launch_all_pending_calls();
  in_capture([&](InterceptedCapture& capture) {
    if (!limits_shared_memory) return capture.launches().expose_all();
    if (std::cmp_greater(capture.launches().most_shared_bytes(), value)) capture.before_wait(std::nullopt);
  });
}

void note_record(cudaEvent_t event, cudaStream_t stream, unsigned flags) noexcept {
  in_capture_or_after_pending(
      stream, [&](InterceptedCapture& capture) { capture.note_record(event, stream, flags); });
}

cudaEvent_t note_wait(cudaStream_t stream, cudaEvent_t event, unsigned flags) noexcept {
  in_capture_or_after_pending(
      stream, [&](InterceptedCapture& capture) { event = capture.note_wait(stream, event, flags); });
  return event;
}

void note_host_use(cudaEvent_t event) noexcept {
  if (open_capture != nullptr) open_capture->note_outside_use(event);
}

const void* note_copy(const void* source, std::size_t bytes, cudaStream_t stream) noexcept {
  in_capture_or_after_pending(
      stream, [&](InterceptedCapture& capture) { source = capture.note_copy(source, bytes, stream); });
  return source;
}

// NOLINTBEGIN(bugprone-empty-catch): the recorder has kept the failure, or the driver will fail the call.
void launch_pending_calls(cudaStream_t stream) noexcept try {
  in_capture([stream](InterceptedCapture& capture) { capture.before_work_in(stream); });
  const Stream borrowed{stream, StreamZero::legacy};
  launch_pending_steps(&borrowed);
} catch (...) {
}

// NOLINTEND(bugprone-empty-catch)

void note_host_wait(std::optional<cudaStream_t> stream) noexcept {
  in_capture([stream](InterceptedCapture& capture) { capture.before_wait(stream); });
  stream ? launch_pending_calls(*stream) : launch_all_pending_calls();
}

void note_allocation() noexcept {
  in_capture([](InterceptedCapture& capture) { capture.before_allocation(); });
}

void note_stream_destruction(cudaStream_t stream) noexcept {
  LaunchRelay::stop();
  launch_pending_calls(stream);
  record_deferred_events(stream);
}

bool is_intercepting() noexcept { return intercepting; }

bool defer_free(void* memory, cudaError_t (*free)(void*)) noexcept try {
  // A free waits for the device, and only a relaxed capture can put it off.
  if (memory != nullptr) note_allocation();
  launch_all_pending_calls();
  // The runtime reports a bad pointer at once.
  if (open_capture == nullptr || memory == nullptr || allocation_id(memory) == 0) return false;
  release_after_pending_steps(
      std::make_unique<DeferredFree>(memory, free, open_capture->launches().device()));
  return true;
} catch (...) {
  return false;
}

}  // namespace cudag::detail
