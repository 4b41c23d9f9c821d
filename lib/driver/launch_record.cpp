#include "driver/launch_record.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <iterator>
#include <mutex>
#include <optional>
#include <vector>

#include "driver/launch_fence.hpp"
#include "driver/stream_state.hpp"
#include "support/exit.hpp"
#include "support/fail.hpp"
#include "support/internals.hpp"

namespace cudag::detail {

namespace {
constinit std::atomic<std::size_t> deferred_records{0};
}  // namespace

struct LaunchRecord::State {
  /// Gives a deferred launch its event. The caller holds `mutex`.
  void record_event() {
    if (!deferred_in) return;
    const DeviceScope scope{device};
    if (is_capturing(Internals::raw(*deferred_in)))
      fail(Errc::capture,
           "cannot wait for a Recorder's last step while its stream is being captured: wait before the "
           "capture");
    auto fence = std::make_shared<LaunchFence>(device);
    event_to_come = false;
    cu::EventRecord(fence->event, Internals::raw(*deferred_in));
    last.fence = std::move(fence);
    end_deferral();
  }

  /// Where the event cannot be recorded, the device has failed or the driver has shut down.
  void record_event_quietly() noexcept {
    try {
      if (forks == fork_count()) record_event();
    } catch (...) {  // NOLINT(bugprone-empty-catch)
    }
    end_deferral();
  }

  void end_deferral() noexcept {
    event_to_come.store(false, std::memory_order_relaxed);
    if (std::exchange(deferred_in, std::nullopt)) --deferred_records;
  }

  /// Forgets a launch that leaves nothing to wait for and nothing to report. The caller holds `mutex`.
  bool settle() noexcept {
    if (deferred_in) return false;
    if (last.fence && last.fence->passed() && !last.faults->filled()) {
      last = {};
      has_launch = false;
    }
    return !last.fence;
  }

  std::mutex mutex;
  const MemoryUser* user = nullptr;
  std::unique_ptr<const MemoryUser> own_user;
  LastLaunch last;
  std::optional<CUstream> raw_stream;  // Set if the last launch was in a stream that cudag did not make.
  std::optional<Stream> deferred_in;
  int device = 0;                          // That of a deferred launch.
  std::atomic<bool> event_to_come{false};  // Cleared before the event of a deferred launch is recorded.
  std::atomic<bool> has_launch{false};
  std::atomic<unsigned> forks{0};  // A launch from before a fork is the parent's.
};

namespace {

/// The list of all records, including those of destroyed execs whose launches may still be running.
struct LaunchRecords {
  using Entry = std::shared_ptr<LaunchRecord::State>;

  static LaunchRecords& instance() {
    static auto& all = *new LaunchRecords;
    [[maybe_unused]] static const int registered =
        pthread_atfork([] { all.mutex.lock(); }, [] { all.mutex.unlock(); }, [] { all.mutex.unlock(); });
    return all;
  }

  static bool is_launched(const Entry& entry) noexcept {
    return entry->has_launch && entry->forks == fork_count();
  }

  void add(const Entry& entry) {
    const std::scoped_lock lock{mutex};
    if (entries.size() == entries.capacity()) {
      // A record that only this list holds belongs to a destroyed exec.
      std::erase_if(entries, [](const Entry& old) {
        if (old.use_count() > 1) return false;
        if (!is_launched(old)) return true;
        const std::scoped_lock own{old->mutex};
        return old->settle();
      });
      entries.reserve(2 * entries.size());
    }
    entries.push_back(entry);
  }

  std::vector<Entry> launched() {
    std::vector<Entry> found;
    const std::scoped_lock lock{mutex};
    std::ranges::copy_if(entries, std::back_inserter(found), is_launched);
    return found;
  }

  std::mutex mutex;
  std::vector<Entry> entries;
};

/// Waits for each unfinished launch whose record is `wanted`, and rethrows what one of its host nodes threw.
template <class Wanted>
void wait_for_those(const Wanted& wanted) {
  // A host node must not wait: it runs inside its launch, and the graph's edges already order its accesses.
  if (in_user_call() || on_queue_thread()) return;
  for (const LaunchRecords::Entry& record : LaunchRecords::instance().launched()) {
    std::unique_lock lock{record->mutex};
    if (record->settle() || !wanted(*record)) continue;
    record->record_event();
    const LastLaunch last = record->last;
    lock.unlock();
    last.fence->wait_until_passed();
    last.faults->rethrow();
  }
}

}  // namespace

LaunchRecord::LaunchRecord(const MemoryUser& user) : state_{std::make_shared<State>()} {
  state_->user = &user;
  LaunchRecords::instance().add(state_);
}

LaunchRecord::~LaunchRecord() {
  const std::scoped_lock lock{state_->mutex};
  state_->user = state_->own_user.get();
  state_->record_event_quietly();
  state_->settle();
}

void LaunchRecord::note(const Stream& stream, const LastLaunch& launch) noexcept {
  if (!launch.fence) return;
  const std::scoped_lock lock{state_->mutex};
  state_->end_deferral();
  state_->last = launch;
  state_->raw_stream = Internals::state(stream) ? std::nullopt : std::optional{Internals::raw(stream)};
  state_->forks.store(fork_count(), std::memory_order_relaxed);
  state_->has_launch.store(true, std::memory_order_release);
}

void LaunchRecord::defer(const Stream& stream, int device, const LastLaunch& launch) noexcept {
  const std::scoped_lock lock{state_->mutex};
  state_->event_to_come = true;
  if (state_->deferred_in) return;
  ++deferred_records;
  state_->deferred_in = stream;
  state_->device = device;
  state_->last = launch;
  state_->forks.store(fork_count(), std::memory_order_relaxed);
  state_->has_launch.store(true, std::memory_order_release);
}

bool LaunchRecord::is_deferred() const noexcept { return state_->event_to_come; }

void record_deferred_events(CUstream stream) noexcept {
  if (deferred_records.load(std::memory_order_relaxed) == 0) return;
  LaunchRecords& all = LaunchRecords::instance();
  const std::scoped_lock lock{all.mutex};
  for (const LaunchRecords::Entry& record : all.entries) {
    if (!LaunchRecords::is_launched(record)) continue;
    const std::scoped_lock own{record->mutex};
    if (record->deferred_in && Internals::raw(*record->deferred_in) == stream) record->record_event_quietly();
  }
}

void LaunchRecord::hand_over(std::unique_ptr<const MemoryUser> user) noexcept {
  const std::scoped_lock lock{state_->mutex};
  state_->own_user = std::move(user);
  state_->user = state_->own_user.get();
}

void wait_for_launches(const HostAccess& access) {
  wait_for_those([&](const LaunchRecord::State& record) {
    const HostConflict conflict =
        record.user != nullptr ? record.user->conflict_with(access) : HostConflict::possible;
    if (conflict == HostConflict::beside_awaited_word) {
      fail(Errc::bad_argument,
           "assign cannot wait for a launch that uses the buffer, since that launch waits for a word of it: ",
           "assign a slice of that word alone, or pass a stream");
    }
    return conflict != HostConflict::none;
  });
}

void wait_for_launches_that_write(ByteRange pageable) {
  wait_for_those([&](const LaunchRecord::State& record) {
    return record.last.may_write_pageable && record.user != nullptr &&
           record.user->conflict_with({.bytes = pageable, .allocation = {}}) == HostConflict::certain;
  });
}

void rethrow_host_error(const Stream& stream) {
  if (const auto& state = Internals::state(stream)) return state->faults->rethrow();
  if (!FaultBox::any_filled()) return;
  for (const LaunchRecords::Entry& record : LaunchRecords::instance().launched()) {
    const std::scoped_lock lock{record->mutex};
    if (record->last.faults && record->raw_stream == Internals::raw(stream)) record->last.faults->rethrow();
  }
}

}  // namespace cudag::detail
