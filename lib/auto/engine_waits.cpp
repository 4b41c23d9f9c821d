// The members of `AutoEngine` for the program's fills, copies and waits.

#include "auto/engine.hpp"
#include "program/op_hash.hpp"

namespace cudag::detail {

cudaError_t AutoEngine::transfer(const RuntimeTransfer& transfer, RealCall real) {
  CUstream stream = named_stream(transfer.stream);
  std::unique_lock lock{lock_};
  std::optional<Passed> reason = Passed::turned_off;
  std::optional<HeldTransfers::Plan> plan;
  guarded([&] {
    reason = refusal(stream);
    if (reason) return;
    reason = Passed::unusual_transfer;
    HeldTransfers& transfers = lane_.device->transfers;
    const bool is_idle = !lane_.has_work && orders_everything();
    if (is_idle && transfers.take_read_ahead(transfer)) return reason.reset();
    if (const auto refused = batch_refusal()) {
      reason = refused;
      return;
    }
    // A blocking upload waits for earlier work, and programs count on other streams seeing its data at once.
    // Such an upload is held only with no earlier work, and if the legacy default stream orders all others.
    plan = transfers.plan(transfer, lane_.stream_id, is_idle);
    if (!plan) return;
    if (!plan->is_download) lane_.device->batcher.hold(plan->operands);
    reason.reset();
  });
  if (reason) return pass_transfer(lock, transfer, *reason, real);
  if (!plan) return cudaSuccess;

  if (!plan->is_download) {
    const bool is_blocking_upload = transfer.blocks && (!plan->operands.src || plan->operands.src->on_host());
    lane_.has_work = !is_blocking_upload;
    if (is_blocking_upload) lane_.upload_bytes = std::max(lane_.upload_bytes, transfer.bytes);
    note_held(nullptr);
    return cudaSuccess;
  }
  HeldTransfers& transfers = lane_.device->transfers;
  const auto wait_for_stream = [&] {
    // Another stream's capture may forbid a wait, and does not forbid the copy.
    const CaptureModeScope relaxed{CU_STREAM_CAPTURE_MODE_RELAXED};
    return transfer.wait(stream);
  };
  const cudaError_t result = wait(lock, stream, &plan->operands, RealCall{wait_for_stream});
  if (plan->is_staged)
    transfers.finish_download(result == cudaSuccess ? transfer.to : nullptr, transfer.bytes);
  return result;
}

cudaError_t AutoEngine::pass_transfer(std::unique_lock<SpinLock>& lock, const RuntimeTransfer& transfer,
                                      Passed reason, RealCall real) {
  CUstream stream = named_stream(transfer.stream);
  prepare_to_pass(stream, reason);
  const bool waits = transfer.blocks && transfer.kind == cudaMemcpyDeviceToHost && transfer.bytes > 0;
  if (waits) {
    // The wait comes with the runtime's copy, so nothing can be read ahead of it, and no poll can replace it.
    lane_.last_launch = nullptr;
    lane_.may_print = true;
    return wait(lock, stream, nullptr, real);
  }
  lock.unlock();
  const cudaError_t result = real();
  if (result != cudaSuccess) before_call(CallKind::ordinary);
  return with_failure(result);
}

cudaError_t AutoEngine::wait(std::optional<cudaStream_t> stream, RealCall real) {
  std::unique_lock lock{lock_};
  // With no work since the last wait, there is nothing to wait for. A few uploaded bytes do not count, since
  // only later work in the stream can see them.
  const bool is_same_wait =
      stream ? is_lane(named_stream(*stream)) : is_lane(lane_.stream) && lane_.device_was_waited_for;
  if (is_same_wait && !lane_.has_work && orders_everything() && lane_.upload_bytes <= threshold::flag_bytes)
    return cudaSuccess;
  return wait(lock, stream, nullptr, real);
}

cudaError_t AutoEngine::wait(std::unique_lock<SpinLock>& lock, std::optional<cudaStream_t> stream,
                             const TransferOperands* download, RealCall real) {
  DoneFlag* done = nullptr;
  if (is_lane(stream ? named_stream(*stream) : lane_.stream)) {
    // No other thread could finish a polled wait for a per-thread default stream when it closes the lane.
    const bool may_poll = !lane_.may_print && (stream ? lane_.stream != CU_STREAM_PER_THREAD
                                                      : orders_everything() && lane_.device_was_waited_for);
    DoneFlag& flag = lane_.device->done;
    try {
      if (end_batch(download, may_poll)) done = &flag;
    } catch (const std::exception& error) {
      send();
      fail_held_work(error);
    }
  }
  send();
  join_default_stream();
  const std::uint64_t sends = sends_;
  lock.unlock();
  const bool polled = done != nullptr && done->poll();
  const cudaError_t result = polled ? cudaSuccess : real();
  if (done != nullptr) done->give_back();

  lock.lock();
  if (result != cudaSuccess) close_lane();
  bool needs_set_up = false;
  guarded([&] {
    needs_set_up = result == cudaSuccess && note_wait(stream, sends, polled);
    if (step_calls_ >= threshold::fewest_calls_per_step) end_step();
  });
  lock.unlock();
  if (needs_set_up) set_up();
  return with_failure(result);
}

bool AutoEngine::end_batch(const TransferOperands* download, bool may_poll) {
  DeviceBatches& device = *lane_.device;
  boost::container::static_vector<TransferOperands, threshold::most_reads_ahead + 1> copies;
  if (download != nullptr) copies.push_back(*download);
  if (lane_.has_work && lane_.last_launch != nullptr && orders_everything() && !stream_refusal()) {
    const std::uintptr_t source = download != nullptr ? address(download->src->region.data) : 0;
    device.transfers.read_ahead(mixed(address(lane_.last_launch), source),
                                [&](const TransferOperands& copy) { copies.push_back(copy); });
  }
  // A launch of its own for the flag would cost what polling saves.
  if (copies.empty() && device.batcher.held() == 0) return false;
  if (device.batcher.held() + copies.size() >= threshold::longest_chain) send();
  if (lane_.thread == nullptr) return false;

  const bool polls = may_poll && device.done.take();
  const TransferOperands* last = polls && !copies.empty() ? &copies.back() : nullptr;
  for (const TransferOperands& copy : copies) {
    if (&copy != last) device.batcher.hold(copy);
  }
  if (polls) device.done.end_batch(device.batcher, last);
  return polls;
}

bool AutoEngine::note_wait(std::optional<cudaStream_t> waited, std::uint64_t sends, bool polled) {
  const std::optional<CUstream> stream = waited ? std::optional{named_stream(*waited)} : std::nullopt;
  const bool was_lane = is_lane(stream.value_or(lane_.stream));
  // Instantiating and loading can wait for the device, on which another stream's kernel may be waiting for
  // the host. So both are done only now.
  const bool is_device_idle = !stream || (stream == CU_STREAM_LEGACY && !has_other_streams_);
  DeviceBatches* device = was_lane ? lane_.device : stopped_ ? nullptr : current_device();
  if (device == nullptr) return is_device_idle && std::exchange(lacks_set_up_, false);

  if (const auto& user = device->chain_user; user && sends == sends_) {
    if (!stream || (stream == user->stream && (stream != CU_STREAM_PER_THREAD || own_thread == user->thread)))
      device->chain_user.reset();
  }
  if (!was_lane) return false;
  lane_.may_print = false;
  lane_.was_polled = polled;
  lane_.has_work = false;
  lane_.upload_bytes = 0;
  lane_.device_was_waited_for = lane_.device_was_waited_for || !stream;
  lane_.batch_size = threshold::first_batch_after_wait;
  device->queue.note_empty();
  device->transfers.note_wait(stream ? std::optional{lane_.stream_id} : std::nullopt);
  if (is_device_idle) device->batcher.grow();
  return false;
}

}  // namespace cudag::detail
