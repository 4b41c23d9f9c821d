// The members of `AutoEngine` that set it up and stop it, and that follow contexts, threads and the process.

#include <sched.h>

#include <cudag/error.hpp>
#include <mutex>

#include "auto/call_kinds.hpp"
#include "auto/engine.hpp"
#include "support/fail.hpp"

namespace cudag::detail {

constinit thread_local AutoEngine::ThreadState* AutoEngine::own_thread = nullptr;

AutoEngine& AutoEngine::instance() {
  static auto& engine = *new AutoEngine;
  return engine;
}

AutoEngine::ThreadState& AutoEngine::this_thread() {
  struct Farewell : boost::noncopyable {
    ~Farewell() { instance().forget_thread(); }
  };
  if (own_thread == nullptr) {
    own_thread = new ThreadState;
    thread_local const Farewell farewell;
  }
  return *own_thread;
}

void AutoEngine::forget_thread() noexcept {
  if (InsideCall::now()) return;  // A signal handler has called `exit`, and this thread may hold the lock.
  const InsideCall inside;
  const std::scoped_lock lock{lock_};
  if (lane_.thread == own_thread) close_lane();
  join_default_stream();
  // The stream and the events of a context that has gone must not be touched.
  if (stopped_) static_cast<void>(own_thread->default_stream.release());
  delete std::exchange(own_thread, nullptr);
}

void AutoEngine::before_call(CallKind kind) {
  if (kind == CallKind::launches) has_launched_.store(true, std::memory_order_relaxed);
  const bool is_plain =
      kind == CallKind::ordinary || kind == CallKind::starts_context || kind == CallKind::launches;
  if (is_plain && !is_open_ && !must_join()) return;
  const std::scoped_lock lock{lock_};
  close_lane();
  join_default_stream();
  has_other_streams_ = has_other_streams_ || kind == CallKind::adds_other_streams;
  if (stopped_ && kind != CallKind::ends_context) return;
  for (const auto& [context, device] : devices_) {
    if (!device) continue;
    if (kind == CallKind::changes_kernels) {
      device->kernels.forget_attributes();
      device->batcher.forget_nodes();
    } else if (kind == CallKind::unloads_code || kind == CallKind::ends_context) {
      device->kernels.clear();
      device->batcher.drop_chains();
    }
    if (kind == CallKind::ends_context)
      quietly_on(device->device, [&device = *device] { device.transfers.release(); });
  }
  if (kind != CallKind::ends_context || devices_.empty()) return;
  context_has_ended = true;  // Releasing has waited for the device, so no thread has a stream to join.
  stop_locked("the program reset a device or destroyed a context");
}

void AutoEngine::after_call(CallKind kind, bool succeeded) {
  // Another thread may have opened a lane during the call, on a state that the call then changed.
  before_call(kind == CallKind::changes_kernels ? kind : CallKind::ordinary);
  // Setting up waits for the device, on which a kernel may be waiting for the host.
  if (kind == CallKind::starts_context && succeeded && !has_launched_) set_up();
}

void AutoEngine::set_up() try {
  if (stopped_) return;
  CUcontext context = nullptr;
  cu::CtxGetCurrent(&context);
  const std::scoped_lock one_at_a_time{set_up_mutex_};
  if (context == nullptr || devices_.contains(context)) return;
  if (cpu_set_t allowed; sched_getaffinity(0, sizeof allowed, &allowed) == 0 && CPU_COUNT(&allowed) < 2)
    return stop("the process may use only one processor, and starting held launches needs another");
  std::unique_ptr<DeviceBatches> batches = DeviceBatches::set_up(context, allowance_);

  const std::scoped_lock lock{lock_};
  devices_.emplace(context, std::move(batches));
  if (devices_.size() > 1) {
    has_other_streams_ = true;
    return;
  }
  pthread_atfork(nullptr, nullptr, [] { instance().in_child(); });
  // Exit handlers run in reverse order, so this one runs before those of the runtime and the driver.
  std::atexit([] { instance().at_exit(); });
  watcher_.start([this] {
    const InsideCall inside;
    look();
  });
  since_last_step_ = {};
} catch (const std::exception& error) {
  stop(error.what());
}

void AutoEngine::watch_own_calls() noexcept {
  before_driver_call = [](CallSite& site) noexcept {
    if (InsideCall::now()) return;
    const InsideCall inside;
    if (const CallKind kind = kind_of_call(site); kind != CallKind::harmless) instance().before_call(kind);
  };
}

void AutoEngine::enable(bool on) {
  const std::scoped_lock lock{lock_};
  close_lane();
  join_default_stream();
  enabled_ = on;
}

void AutoEngine::stop(std::string reason) {
  const std::scoped_lock lock{lock_};
  stop_locked(std::move(reason));
  join_default_stream();
}

void AutoEngine::stop_locked(std::string reason) noexcept {
  close_lane();
  if (stopped_.exchange(true) || reason.empty()) return;
  off_ = std::move(reason);
  tally_.off = off_.c_str();
}

void AutoEngine::fail_held_work(const std::exception& error) noexcept {
  // The program's next launch or wait returns this error. The cast is valid because the runtime's error codes
  // have the same values as the driver's. After a kernel's fault, the program's next call fails anyway.
  const auto* ours = dynamic_cast<const Error*>(&error);
  const int code = ours != nullptr ? ours->driver_code() : 0;
  failure_ = code != 0 ? static_cast<cudaError_t>(code) : cudaErrorUnknown;
  lane_ = {};
  is_open_ = false;
  stop_locked(error.what());
}

Tally AutoEngine::tally() {
  flush();
  const std::scoped_lock lock{lock_};
  Tally all = tally_;
  for (const auto& [context, device] : devices_) {
    if (!device) continue;
    const LaunchBatcher::Counts& counts = device->batcher.counts();
    all.held.in_chains += counts.in_chains;
    all.held.chains += counts.chains;
    all.held.one_by_one += counts.one_by_one;
  }
  return all;
}

void AutoEngine::at_exit() {
  const bool may_hold_lock = InsideCall::now();
  const InsideCall inside;
  if (!may_hold_lock) stop({});
  watcher_.stop();
}

void AutoEngine::in_child() noexcept {
  // CUDA does not work in the child, which has no other thread and so no other holder of the lock.
  lock_.unlock();
  lane_ = {};
  is_open_ = false;
  watcher_.abandon();
  if (own_thread != nullptr) static_cast<void>(own_thread->default_stream.release());
  for (auto& [context, device] : devices_) static_cast<void>(device.release());
  stop_locked("the process was forked after CUDA had started");
}

}  // namespace cudag::detail
