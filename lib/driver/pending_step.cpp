#include "driver/pending_step.hpp"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <boost/intrusive/list.hpp>
#include <list>
#include <mutex>
#include <utility>

#include "driver/driver.hpp"
#include "support/fail.hpp"
#include "support/internals.hpp"

namespace cudag::detail {
namespace {

struct KeptResource final : Retired {
  std::unique_ptr<const Resource> owned;
};

struct PendingSteps {
  struct Kept {
    std::unique_ptr<KeptResource> resource;
    std::thread::id thread;
    std::uint64_t since;
  };

  /// Never destroyed, and made without allocating, since a destructor may be the first to ask.
  static PendingSteps& instance() noexcept {
    alignas(PendingSteps) static std::array<std::byte, sizeof(PendingSteps)> storage;
    static auto& all = *new (storage.data()) PendingSteps;
    [[maybe_unused]] static const int registered =
        pthread_atfork([] { all.mutex.lock(); }, [] { all.mutex.unlock(); }, [] { all.mutex.unlock(); });
    return all;
  }

  /// The first step for which `wanted` holds, or null.
  template <class Wanted>
  PendingStep* find(const Wanted& wanted) {
    if (count.load(std::memory_order_relaxed) == 0) return nullptr;
    const std::scoped_lock lock{mutex};
    const auto found = std::ranges::find_if(steps, wanted);
    return found == steps.end() ? nullptr : &*found;
  }

  std::mutex mutex;
  std::atomic<std::size_t> count{0};
  boost::intrusive::list<PendingStep> steps;  // The oldest is first.
  std::list<Kept> kept;
};

/// The step of the innermost `Busy` on this thread, or null.
constinit thread_local const PendingStep* busy_step = nullptr;

bool is_own(const PendingStep& step) noexcept { return step.thread == std::this_thread::get_id(); }

/// Returns this thread's oldest pending step that was listed later than `after`, and advances `after` to it.
PendingStep* next_own_step(std::uint64_t& after) {
  PendingStep* next = PendingSteps::instance().find(
      [after](const PendingStep& step) { return is_own(step) && step.since > after; });
  if (next != nullptr) after = next->since;
  return next;
}

bool is_on_host(const Stream& stream) noexcept {
  return Internals::state(stream) && Internals::raw(stream) == nullptr;
}

bool is_legacy(const Stream& stream) noexcept {
  return !Internals::state(stream) &&
         (Internals::raw(stream) == nullptr || Internals::raw(stream) == CU_STREAM_LEGACY);
}

bool is_in(const PendingStep& step, const Stream& stream) noexcept {
  if (is_on_host(stream) || is_on_host(step.stream)) return stream == step.stream;
  if (Internals::raw(stream) == CU_STREAM_PER_THREAD && !is_own(step)) return false;
  return Internals::raw(stream) == Internals::raw(step.stream) ||
         (is_legacy(stream) && is_legacy(step.stream));
}

/// CUDA orders the legacy default stream with every blocking one.
bool is_ordered_with(const PendingStep& step, const Stream& stream) noexcept {
  return is_in(step, stream) ||
         (!is_on_host(stream) && !is_on_host(step.stream) && (is_legacy(stream) || is_legacy(step.stream)));
}

}  // namespace

PendingStep::Busy::Busy(PendingStep& step) noexcept : step_{step}, outer_{std::exchange(busy_step, &step)} {
  step.busy_ = true;
}

PendingStep::Busy::~Busy() {
  step_.busy_ = false;
  busy_step = outer_;
}

void PendingStep::enlist() {
  if (listed()) return;
  PendingSteps& all = PendingSteps::instance();
  const std::scoped_lock lock{all.mutex};
  thread = std::this_thread::get_id();
  since = unique_number();
  all.steps.push_back(*this);
  all.count.store(all.steps.size(), std::memory_order_relaxed);
}

void PendingStep::change_thread() noexcept {
  PendingSteps& all = PendingSteps::instance();
  const std::scoped_lock lock{all.mutex};
  for (PendingSteps::Kept& kept : all.kept) {
    if (kept.thread == thread && kept.since > since) kept.thread = std::this_thread::get_id();
  }
  thread = std::this_thread::get_id();
}

void PendingStep::delist() noexcept {
  if (!listed()) return;
  PendingSteps& all = PendingSteps::instance();
  std::list<PendingSteps::Kept> released;
  std::unique_lock lock{all.mutex};
  all.steps.erase(all.steps.iterator_to(*this));
  all.count.store(all.steps.size(), std::memory_order_relaxed);
  since = 0;
  for (auto next = all.kept.begin(); next != all.kept.end();) {
    const auto kept = next++;
    const auto needs_it = [&](const PendingStep& step) {
      return step.thread == kept->thread && step.since < kept->since;
    };
    if (kept->thread == thread && std::ranges::none_of(all.steps, needs_it))
      released.splice(released.end(), all.kept, kept);
  }
  lock.unlock();
  for (PendingSteps::Kept& kept : released) release(std::move(kept.resource));
}

void launch_pending_steps(const Stream* stream) {
  PendingSteps& all = PendingSteps::instance();
  const std::size_t count = all.count.load(std::memory_order_relaxed);
  // Each launch in a recorder's own function comes here, and should take no lock.
  if (count == 0 || (count == 1 && busy_step != nullptr && busy_step->listed())) return;
  const auto comes_first = [stream](const PendingStep& step) {
    return is_own(step) && !step.busy() && (stream == nullptr || is_ordered_with(step, *stream));
  };
  while (PendingStep* step = all.find(comes_first)) step->launch_early();
  const auto is_anothers = [stream](const PendingStep& step) {
    return !is_own(step) && is_in(step, *stream);
  };
  if (stream == nullptr || all.find(is_anothers) == nullptr) return;
  fail(Errc::capture,
       "another thread's Recorder has calls for this stream that it has not submitted, and this ",
       "call would overtake them: submit first, use another stream, or set RecorderOptions::watch_stream = "
       "false");
}

PendingStep* pending_step_in(const Stream& stream) noexcept {
  return PendingSteps::instance().find(
      [&](const PendingStep& step) { return is_own(step) && is_in(step, stream); });
}

PendingStep* pending_writer_of(ByteRange bytes, const PendingStep* except) {
  for (std::uint64_t after = 0; PendingStep* step = next_own_step(after);) {
    if (step != except && !step->busy() && step->may_write(bytes)) return step;
  }
  return nullptr;
}

PendingStep* certain_writer_of(ByteRange bytes) {
  for (std::uint64_t after = 0; PendingStep* step = next_own_step(after);) {
    if (!step->busy() && step->may_write(bytes) &&
        step->conflict_with({.bytes = bytes, .allocation = bytes}) == HostConflict::certain)
      return step;
  }
  return nullptr;
}

void check_pending_steps(const HostAccess& access) {
  for (std::uint64_t after = 0; PendingStep* step = next_own_step(after);) {
    const HostConflict conflict = step->conflict_with(access);
    if (conflict == HostConflict::possible && !step->busy()) step->launch_early();
    if (conflict <= HostConflict::possible) continue;
    fail(Errc::bad_argument, access.writes ? "assign" : "to_vector",
         " would overtake a Recorder's step that uses the buffer and has not been submitted: submit first, "
         "or ",
         "pass the recorder's stream");
  }
}

void release_after_pending_steps(std::unique_ptr<const Resource> owned) noexcept try {
  PendingSteps& all = PendingSteps::instance();
  if (all.find(is_own) == nullptr) return;
  const std::scoped_lock lock{all.mutex};
  all.kept.push_back({std::make_unique<KeptResource>(), std::this_thread::get_id(), unique_number()});
  all.kept.back().resource->owned = std::move(owned);
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): `submit` then refuses a step that used it.
}

}  // namespace cudag::detail
