#pragma once

// A recorder holds calls back until it submits a step. In a plain stream those calls would already be queued,
// so no later work may overtake them. This file lets the rest of the library find and launch such calls.

#include <boost/core/noncopyable.hpp>
#include <boost/intrusive/list_hook.hpp>
#include <cstdint>
#include <cudag/detail/op.hpp>
#include <cudag/stream.hpp>
#include <memory>
#include <thread>

#include "support/retired.hpp"

namespace cudag::detail {

/// The addresses from `begin` up to `end`.
struct ByteRange {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;

  [[nodiscard]] bool overlaps(ByteRange other) const noexcept {
    return begin < other.end && other.begin < end;
  }
  [[nodiscard]] bool holds(std::uintptr_t at) const noexcept { return at >= begin && at < end; }
  friend bool operator==(ByteRange, ByteRange) = default;
};

/// The host's read or write of a buffer.
struct HostAccess {
  ByteRange bytes;
  ByteRange allocation;  ///< A raw pointer to anywhere in here may reach the bytes.
  bool writes = false;
  bool device_variable = false;  ///< Any kernel may touch such memory without having it as an argument.
  bool host_reaches = false;     ///< A host node may touch such memory without having it as an argument.
  bool borrowed = false;         ///< The real allocation may be larger than `allocation`.
};

/// Whether some work conflicts with a `HostAccess`.
enum class HostConflict : unsigned char {
  none,
  possible,  ///< The work may touch memory that it was not given.
  certain,
  /// The host writes a word that the work waits for, and with it other bytes that the work uses.
  beside_awaited_word,
};

/// A recorder's calls that have not been launched. Its members are called on the thread that recorded them.
class PendingStep : public boost::intrusive::list_base_hook<>, boost::noncopyable {
 public:
  explicit PendingStep(const Stream& recorded) noexcept : stream{recorded} {}

  /// Whether the recorder is calling the user's code, or is launching.
  [[nodiscard]] bool busy() const noexcept { return busy_; }
  /// Launches the calls that have been recorded so far.
  virtual void launch_early() = 0;
  [[nodiscard]] virtual HostConflict conflict_with(const HostAccess& access) = 0;
  /// Whether the calls so far may write these bytes of pageable memory.
  [[nodiscard]] virtual bool may_write(ByteRange bytes) = 0;
  /// Between these two calls the recorder does not watch its stream, so work that need not follow the step
  /// can be queued there.
  virtual void pause_watch() = 0;
  virtual void resume_watch() = 0;
  /// Destroys `kept`, which was kept alive for this step, once the step's launch no longer uses it.
  virtual void release(std::unique_ptr<Retired> kept) noexcept = 0;

  /// Adds the step to the process-wide list that the functions below search, unless it is already listed.
  void enlist();
  /// Transfers a listed step to the calling thread.
  void adopt() noexcept {
    if (listed() && thread != std::this_thread::get_id()) change_thread();
  }
  /// Removes the step from the list, and releases the resources that were kept alive for it.
  void delist() noexcept;
  [[nodiscard]] bool listed() const noexcept { return since != 0; }

  const Stream stream;
  std::thread::id thread;
  std::uint64_t since = 0;  ///< The `unique_number` at `enlist`.

 protected:
  /// Marks the step as busy while the user's code may run.
  class Busy : boost::noncopyable {
   public:
    explicit Busy(PendingStep& step) noexcept;
    ~Busy();

   private:
    PendingStep& step_;
    const PendingStep* outer_;
  };

  ~PendingStep() = default;

 private:
  void change_thread() noexcept;

  bool busy_ = false;
};

/// Launches this thread's pending calls that new work in `stream` must follow, or all of them if `stream` is
/// null. Throws `Errc::capture` if another thread has calls pending in `stream`.
void launch_pending_steps(const Stream* stream);

/// This thread's pending step in `stream`, or null.
[[nodiscard]] PendingStep* pending_step_in(const Stream& stream) noexcept;

/// One of this thread's pending steps, apart from a busy one and `except`, that may write `bytes`, or null.
[[nodiscard]] PendingStep* pending_writer_of(ByteRange bytes, const PendingStep* except = nullptr);

/// Returns a pending step of this thread that is sure to write `bytes`, or null. Steps for which
/// `PendingStep::busy` holds are skipped.
[[nodiscard]] PendingStep* certain_writer_of(ByteRange bytes);

/// Throws `Errc::bad_argument` if one of this thread's pending steps is sure to conflict with `access`, and
/// launches the steps that merely may conflict.
void check_pending_steps(const HostAccess& access);

/// Destroys `owned` once the steps that this thread has pending now have been launched or dropped, since they
/// may have its address.
void release_after_pending_steps(std::unique_ptr<const Resource> owned) noexcept;

}  // namespace cudag::detail
