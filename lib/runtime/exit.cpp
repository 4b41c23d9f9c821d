#include "runtime/exit.hpp"

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "runtime/memory.hpp"
#include "runtime/reaper.hpp"

namespace cudag::detail {
namespace {

std::atomic<bool> is_exiting{false};
std::atomic<int> user_calls{0};

void stop() {
  if (is_exiting.exchange(true)) return;
  // A callable may be waiting for something that will now never come, so the wait is bounded.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds{1};
  while (user_calls.load() > 0 && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
  }
  stop_reaper();
  free_spare_pinned_memory();
}

}  // namespace

void stop_at_exit() { static_cast<void>(std::atexit(stop)); }

bool exiting() noexcept { return is_exiting.load(); }

UserCall::UserCall() noexcept { ++user_calls; }
UserCall::~UserCall() { --user_calls; }

}  // namespace cudag::detail
