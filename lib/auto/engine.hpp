#pragma once

#include <map>
#include <mutex>

#include "auto/device_batches.hpp"
#include "auto/tally.hpp"
#include "auto/thread_stream.hpp"
#include "auto/watcher.hpp"
#include "batch/step_policy.hpp"

namespace cudag::detail {

/// Holds the launches of one thread in one stream, and sends them before any other call of any thread. The
/// driver therefore gets all work in the order in which the program issued it. The process has one engine,
/// which is never destroyed. The caller of each member holds an `InsideCall`.
class AutoEngine {
 public:
  [[nodiscard]] static AutoEngine& instance();

  cudaError_t launch(const RuntimeLaunch& launch, RealCall real);
  cudaError_t transfer(const RuntimeTransfer& transfer, RealCall real);
  cudaError_t wait(std::optional<cudaStream_t> stream, RealCall real);

  /// The hooks call these two before and after every other CUDA call that is not harmless.
  void before_call(CallKind kind);
  void after_call(CallKind kind, bool succeeded);

  void flush();
  void enable(bool on);
  /// Sends what is held, and holds nothing ever after. Only the first reason is kept.
  void stop(std::string reason);
  [[nodiscard]] bool has_stopped() const noexcept { return stopped_; }
  /// Makes the library's own calls of the driver send what is held.
  static void watch_own_calls() noexcept;

  [[nodiscard]] Tally tally();

 private:
  /// A sleeping thread would take far longer to wake than the lock is usually held.
  class SpinLock {
   public:
    [[nodiscard]] bool try_lock() noexcept { return !taken_.exchange(true, std::memory_order_acquire); }
    void lock() noexcept {
      while (!try_lock()) std::this_thread::yield();
    }
    void unlock() noexcept { taken_.store(false, std::memory_order_release); }

   private:
    std::atomic<bool> taken_{false};
  };

  struct ThreadState {
    std::unique_ptr<ThreadStream> default_stream;
  };

  /// The thread and stream whose calls may be held. A lane opens when the runtime accepts a launch, since
  /// that shows that the stream and the context are valid and that the device has reported no fault. Work in
  /// another stream or thread closes the lane. So does a launch, transfer or wait that fails, and any other
  /// call that is not harmless.
  struct Lane {
    ThreadState* thread = nullptr;  ///< Null while it is closed.
    CUstream stream = nullptr;
    DeviceBatches* device = nullptr;
    std::optional<bool> is_plain{};
    unsigned long long stream_id = 0;
    /// Whether the stream has been given work since the last wait. A held blocking upload does not count.
    bool has_work = true;
    /// The bytes of the largest blocking upload that has been held since the last wait.
    std::size_t upload_bytes = 0;
    bool device_was_waited_for = false;
    bool may_print = true;    ///< Some kernel since the runtime's last wait may have called `printf`.
    bool was_polled = false;  ///< The last wait polled, so the driver may not have seen the work end yet.
    const void* last_launch = nullptr;  ///< The runtime's name for the last kernel, held or not.
    std::size_t batch_size = threshold::first_batch_after_wait;
    KnownKernels::Kernel* last_kernel = nullptr;  ///< The kernel of the last held call, or null.
  };

  /// Waits by `real`. A `download` is held first, and `real` then waits for it.
  cudaError_t wait(std::unique_lock<SpinLock>& lock, std::optional<cudaStream_t> stream,
                   const TransferOperands* download, RealCall real);
  cudaError_t pass_transfer(std::unique_lock<SpinLock>& lock, const RuntimeTransfer& transfer, Passed reason,
                            RealCall real);

  /// Gives the current context its `DeviceBatches`, unless it has them.
  void set_up();
  void forget_thread() noexcept;
  [[nodiscard]] static bool must_join() noexcept {
    return own_thread != nullptr && !context_has_ended && own_thread->default_stream &&
           own_thread->default_stream->must_join();
  }

  // The caller of the members from here to `guarded` holds `lock_`. Only `with_failure` does not need it.

  [[nodiscard]] ThreadState& this_thread();
  /// Gives the reason why no call in this stream can be held now.
  [[nodiscard]] std::optional<Passed> refusal(CUstream stream);
  [[nodiscard]] std::optional<Passed> hold(const RuntimeLaunch& launch);
  [[nodiscard]] bool is_lane(CUstream stream) const noexcept;
  /// Whether the lane is in the legacy default stream, and all other work in the process is ordered with it.
  [[nodiscard]] bool orders_everything() const noexcept {
    return lane_.stream == CU_STREAM_LEGACY && !has_other_streams_;
  }
  [[nodiscard]] std::optional<Passed> stream_refusal();
  [[nodiscard]] std::optional<Passed> batch_refusal();
  /// Holds `download` and the copies that can be read ahead. Returns whether the batch sets the `DoneFlag`.
  [[nodiscard]] bool end_batch(const TransferOperands* download, bool may_poll);
  /// The device of the current context, or null if that has not been set up.
  [[nodiscard]] DeviceBatches* current_device() const;
  void note_held(KnownKernels::Kernel* kernel);
  void prepare_to_pass(CUstream stream, Passed reason);
  void open_lane(const RuntimeLaunch& launch);
  void close_lane() noexcept;
  void send() noexcept;
  void join_default_stream() noexcept;
  /// `sends` is what `sends_` was when the wait began. Returns whether the context needs `set_up`.
  [[nodiscard]] bool note_wait(std::optional<cudaStream_t> stream, std::uint64_t sends, bool polled);
  void end_step();
  void fail_held_work(const std::exception& error) noexcept;
  void stop_locked(std::string reason) noexcept;
  [[nodiscard]] cudaError_t with_failure(cudaError_t result) noexcept;

  /// Runs `action`, and stops batching if it throws.
  template <class Action>
  void guarded(const Action& action) noexcept {
    try {
      action();
    } catch (const std::exception& error) {
      stop_locked(error.what());
    }
  }

  // These three are called without `lock_`.

  /// Runs on the watcher's thread. Sends the held calls if the program has paused or they have waited long.
  void look();
  void at_exit();
  void in_child() noexcept;

  static constinit thread_local ThreadState* own_thread;
  static inline constinit std::atomic<bool> context_has_ended{false};

  SpinLock lock_;
  Lane lane_;
  std::atomic<bool> is_open_{false};
  std::atomic<bool> stopped_{false};
  std::atomic<cudaError_t> failure_{cudaSuccess};  // Of a held launch. The next launch or wait returns it.
  bool enabled_ = true;
  bool has_other_streams_ = false;  // See `CallKind::adds_other_streams`.
  std::atomic<bool> has_launched_{false};
  bool lacks_set_up_ = false;  // A launch has come in a context that is not set up.
  std::uint64_t sends_ = 0;
  std::mutex set_up_mutex_;  // A change of `devices_` takes this and `lock_`.
  std::map<CUcontext, std::unique_ptr<DeviceBatches>> devices_;  // Null for a context that is not primary.

  Allowance allowance_;
  StepPolicy policy_{allowance_};
  Stopwatch since_last_step_;
  std::size_t step_calls_ = 0;
  Seconds launch_time_ = threshold::assumed_launch_time;

  Watcher watcher_;
  bool held_since_look_ = false;
  unsigned looks_at_batch_ = 0;
  unsigned idle_looks_ = 0;

  Tally tally_;
  std::string off_;
};

inline CUstream named_stream(cudaStream_t stream) noexcept {
  return stream == nullptr ? CU_STREAM_LEGACY : stream;
}

/// Marks this thread as being within a call of CUDA's or within the engine, where further calls are not the
/// program's own.
class InsideCall : boost::noncopyable {
 public:
  InsideCall() noexcept { enter(); }
  ~InsideCall() { leave(); }

  static void enter() noexcept { ++depth; }
  static void leave() noexcept { --depth; }
  [[nodiscard]] static bool now() noexcept { return depth > 0; }

 private:
  static inline constinit thread_local unsigned depth = 0;
};

}  // namespace cudag::detail
