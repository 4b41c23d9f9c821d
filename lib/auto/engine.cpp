// The members of `AutoEngine` that hold and send the program's launches.

#include "auto/engine.hpp"

#include <mutex>

namespace cudag::detail {

[[gnu::hot]] cudaError_t AutoEngine::launch(const RuntimeLaunch& launch, RealCall real) {
  std::unique_lock lock{lock_};
  std::optional<Passed> refused = Passed::turned_off;
  guarded([&] { refused = hold(launch); });
  if (!refused) return cudaSuccess;
  const Passed reason = *refused;
  prepare_to_pass(named_stream(launch.config.stream), reason);
  lane_.last_launch = launch.kernel;
  lane_.may_print = true;
  has_launched_.store(true, std::memory_order_relaxed);
  lock.unlock();

  const cudaError_t result = real();
  if (result != cudaSuccess) {
    before_call(CallKind::ordinary);
  } else if (reason == Passed::first_in_stream || reason == Passed::not_set_up ||
             reason == Passed::unproven_launch) {
    lock.lock();
    guarded([&] { open_lane(launch); });
  }
  return with_failure(result);
}

void AutoEngine::flush() {
  const std::scoped_lock lock{lock_};
  send();
  join_default_stream();
}

std::optional<Passed> AutoEngine::refusal(CUstream stream) {
  join_default_stream();
  if (stopped_ || !enabled_) return Passed::turned_off;
  if (++step_calls_ >= threshold::most_calls_per_step) end_step();
  if (policy_.way() == StepPolicy::Way::direct) return Passed::slower_in_batches;
  if (is_lane(stream)) return stream_refusal();
  return devices_.empty() || lacks_set_up_ ? Passed::not_set_up : Passed::first_in_stream;
}

std::optional<Passed> AutoEngine::stream_refusal() {
  CUstream stream = lane_.stream;
  if (!lane_.is_plain) {
    const int device = lane_.device->device;
    lane_.is_plain = !is_capturing(stream) && is_plain_stream(stream, device);
    if (*lane_.is_plain) cu::StreamGetId(stream, &lane_.stream_id);
    std::unique_ptr<ThreadStream>& stand_in = lane_.thread->default_stream;
    if (stream == CU_STREAM_PER_THREAD && *lane_.is_plain && (!stand_in || stand_in->device() != device))
      stand_in = std::make_unique<ThreadStream>(device);
  }
  if (!*lane_.is_plain) return Passed::unusual_stream;
  const auto& user = lane_.device->chain_user;
  return user && user->stream_id != lane_.stream_id ? std::optional{Passed::stream_is_busy} : std::nullopt;
}

std::optional<Passed> AutoEngine::hold(const RuntimeLaunch& launch) {
  if (const auto reason = refusal(named_stream(launch.config.stream))) return reason;
  if (launch.config.numAttrs > 0) return Passed::has_attributes;
  KnownKernels::Kernel* kernel = lane_.device->kernels.find(launch);
  const CUDA_KERNEL_NODE_PARAMS* description =
      kernel != nullptr ? lane_.device->kernels.describe(*kernel, launch) : nullptr;
  if (description == nullptr) return Passed::unproven_launch;
  if (const auto reason = batch_refusal()) return reason;
  lane_.device->batcher.hold(*description);
  lane_.has_work = true;
  lane_.last_launch = launch.kernel;
  lane_.may_print = lane_.may_print || !kernel->is_silent;
  note_held(kernel);
  return std::nullopt;
}

bool AutoEngine::is_lane(CUstream stream) const noexcept {
  return lane_.thread != nullptr && lane_.thread == own_thread && lane_.stream == stream;
}

std::optional<Passed> AutoEngine::batch_refusal() {
  if (lane_.device->batcher.held() > 0) return std::nullopt;
  if (lane_.device->queue.is_deep(lane_.stream)) return Passed::stream_is_busy;
  idle_looks_ = 0;
  if (!watcher_.is_alert()) return Passed::watcher_not_alert;
  if (lane_.stream == CU_STREAM_PER_THREAD) lane_.thread->default_stream->begin_batch(lane_.has_work);
  return std::nullopt;
}

void AutoEngine::note_held(KnownKernels::Kernel* kernel) {
  held_since_look_ = true;
  lane_.device->transfers.end_read_ahead();
  lane_.last_kernel = kernel;
  const bool precedes_pause = kernel != nullptr && kernel->sent_at_once > 0;
  if (precedes_pause) --kernel->sent_at_once;
  if (precedes_pause || lane_.device->batcher.held() >= lane_.batch_size) send();
}

void AutoEngine::prepare_to_pass(CUstream stream, Passed reason) {
  ++tally_.passed.at(static_cast<std::size_t>(reason));
  is_lane(stream) ? send() : close_lane();
  join_default_stream();
  if (lane_.thread == nullptr) return;
  lane_.has_work = true;
  lane_.device->queue.note_launches(1);
  lane_.device->transfers.end_read_ahead();
}

DeviceBatches* AutoEngine::current_device() const {
  CUcontext context = nullptr;
  if (!devices_.empty()) cu::CtxGetCurrent(&context);
  const auto found = devices_.find(context);
  return found != devices_.end() ? found->second.get() : nullptr;
}

void AutoEngine::open_lane(const RuntimeLaunch& launch) {
  CUstream stream = named_stream(launch.config.stream);
  if (!is_lane(stream)) {
    // Another thread may have opened a lane during the launch.
    if (lane_.thread != nullptr || stopped_) return;
    DeviceBatches* device = current_device();
    lacks_set_up_ = device == nullptr;
    if (device == nullptr) return;
    lane_ = {.thread = &this_thread(), .stream = stream, .device = device, .last_launch = launch.kernel};
    lane_.device->transfers.forget_memory();
    is_open_ = true;
  }
  lane_.device->kernels.note_accepted(launch);
}

void AutoEngine::close_lane() noexcept {
  if (lane_.thread == nullptr) return;
  send();
  // The program was told that all is done, and its next call may be a query.
  if (lane_.thread != nullptr && !lane_.has_work && (lane_.upload_bytes > 0 || lane_.was_polled))
    quietly_on(lane_.device->device, [this] { cu::StreamSynchronize(lane_.stream); });
  lane_ = {};
  is_open_ = false;
}

void AutoEngine::send() noexcept try {
  if (lane_.thread == nullptr || lane_.device->batcher.held() == 0) return;
  looks_at_batch_ = 0;
  lane_.batch_size = std::min(2 * lane_.batch_size, threshold::longest_chain);
  lane_.last_kernel = nullptr;
  const ContextScope scope{lane_.device->context};
  LaunchBatcher& batcher = lane_.device->batcher;
  const LaunchBatcher::Counts before = batcher.counts();
  ++sends_;
  if (lane_.stream == CU_STREAM_PER_THREAD && lane_.thread != own_thread) {
    lane_.thread->default_stream->stand_in([&](CUstream stream) { batcher.flush(stream); });
  } else {
    batcher.flush(lane_.stream);
  }
  const std::size_t chains = batcher.counts().chains - before.chains;
  if (chains > 0) lane_.device->chain_user = {lane_.stream, lane_.thread, lane_.stream_id};
  lane_.device->queue.note_launches(chains + batcher.counts().one_by_one - before.one_by_one);
  launch_time_ = batcher.launch_time();
} catch (const std::exception& error) {
  fail_held_work(error);
}

void AutoEngine::join_default_stream() noexcept try {
  if (!must_join()) return;
  const ContextScope scope{own_thread->default_stream->device()};
  own_thread->default_stream->join();
} catch (const std::exception& error) {
  fail_held_work(error);
}

void AutoEngine::end_step() {
  if (devices_.empty()) {
    step_calls_ = 0;
    return;
  }
  // The program has no steps of its own, so each is scaled to the same number of calls.
  constexpr std::size_t calls = threshold::fewest_calls_per_step;
  const Seconds period = since_last_step_.lap() * calls / std::exchange(step_calls_, 0);
  policy_.feed({.period = period, .launch_time = launch_time_, .calls = calls});
  if (policy_.way() == StepPolicy::Way::direct) close_lane();
}

void AutoEngine::look() {
  const std::unique_lock lock{lock_, std::try_to_lock};
  if (!lock) return;
  const bool is_active = std::exchange(held_since_look_, false);
  if (lane_.thread == nullptr || lane_.device->batcher.held() == 0) {
    if (++idle_looks_ >= threshold::looks_before_sleep) watcher_.sleep();
    return;
  }
  if (!is_active && lane_.last_kernel != nullptr)
    lane_.last_kernel->sent_at_once = threshold::launches_after_pause;
  if (!is_active || ++looks_at_batch_ >= threshold::looks_per_batch) send();
}

cudaError_t AutoEngine::with_failure(cudaError_t result) noexcept {
  if (failure_.load(std::memory_order_relaxed) == cudaSuccess) return result;
  const cudaError_t failure = failure_.exchange(cudaSuccess);
  return result != cudaSuccess ? result : failure;
}

}  // namespace cudag::detail
