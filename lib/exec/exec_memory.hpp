#pragma once

#include <atomic>
#include <boost/core/noncopyable.hpp>

#include "driver/stream_state.hpp"
#include "exec/updater.hpp"
#include "order/footprint.hpp"

namespace cudag::detail {

/// Tells which memory an exec's unfinished launches use. The answer is read from the programs when the host
/// asks, so that an update need not keep a list.
class ExecMemory final : public MemoryUser {
 public:
  /// Keeps readers out while an update may change the programs.
  class Changing : boost::noncopyable {
   public:
    explicit Changing(ExecMemory& memory) noexcept : memory_{memory} {
      State seen = State::idle;
      if (!memory.state_.compare_exchange_strong(seen, State::changing, std::memory_order_acquire))
        memory.wait_for_reader();
    }
    ~Changing() {
      memory_.changed_.store(true, std::memory_order_relaxed);
      memory_.state_.store(State::idle, std::memory_order_release);
    }

   private:
    ExecMemory& memory_;
  };

  ExecMemory(const Updater& updater, const Backend& backend) : updater_{updater}, backend_{backend} {}
  ~ExecMemory() override;

  /// Must be called after each launch.
  void note_launch(const Stream& stream) noexcept;

  [[nodiscard]] HostConflict conflict_with(const HostAccess& access) const override;

 private:
  enum class State : unsigned char { idle, changing, being_read };

  void wait_for_reader() noexcept;
  [[nodiscard]] std::unique_ptr<Footprint> footprint() const;

  const Updater& updater_;
  const Backend& backend_;
  mutable std::atomic<State> state_{State::idle};
  std::atomic<bool> changed_{false};     // There has been an update since the last launch.
  std::atomic<bool> ran_others_{false};  // An unfinished launch may be of other programs than the last.
  std::weak_ptr<const StreamState> last_stream_;
  std::uint64_t last_launch_ = 0;  // The `unique_number` that was drawn at the last launch.
  bool launched_ = false;
  LaunchRecord launches_{*this};
};

}  // namespace cudag::detail
