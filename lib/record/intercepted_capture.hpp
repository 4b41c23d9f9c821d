#pragma once

#include <boost/core/noncopyable.hpp>
#include <cudag/capture.hpp>
#include <functional>
#include <memory>
#include <vector>

#include "driver/pending_step.hpp"
#include "record/diverted_launches.hpp"
#include "record/graph_uses.hpp"

namespace cudag::detail {

/// Takes what cudag-intercept reports of this thread's calls during one capture of a recorder's, for its own
/// life. It is made before the capture of `stream`, or of a private one, begins, with the device current.
class InterceptedCapture : boost::noncopyable {
 public:
  /// The copy of a pageable source that a captured copy reads in its place.
  struct Snapshot {
    ByteRange original;
    std::uintptr_t copy;
    std::size_t nodes_before;  ///< How many nodes the capture had then.
  };

  /// `before_snapshot` waits for earlier work that may write pageable memory. Without it, none is taken.
  InterceptedCapture(DivertedLaunches& launches, GraphUses& graph_uses, std::optional<CUstream> stream,
                     bool pins_snapshots, std::function<void(ByteRange)> before_snapshot);
  ~InterceptedCapture();

  /// The capture has begun, and the driver has given it `id`.
  void start(CUstream stream, cuuint64_t id) noexcept;
  /// Calls `cut` before the first launch that finds the capture this heavy. `cut` ends the capture, begins it
  /// again, and gives the next weight.
  void cut_at(std::size_t weight, std::function<std::size_t()> cut) noexcept {
    cut_weight_ = weight;
    cut_ = std::move(cut);
  }
  /// Lets a call that no capture could take end this one, by calling `leave`, which launches the work so far.
  void leave_by(std::function<void()> leave, CaptureMode mode) noexcept {
    leave_ = std::move(leave);
    forbids_allocations_ = mode != CaptureMode::relaxed;
  }
  [[nodiscard]] bool was_left() const noexcept { return was_left_; }
  /// Whether the program has asked for the capture's graph or last nodes.
  [[nodiscard]] bool was_exposed() const noexcept { return exposed_; }
  /// Throws `Errc::capture` if a call was seen that the graph would not do as the stream does.
  void check() const;

  [[nodiscard]] std::span<const Snapshot> snapshots() const noexcept { return snapshots_; }
  /// The owner of the snapshots and events that captured nodes use, or null.
  [[nodiscard]] std::shared_ptr<const void> owned() const noexcept { return owned_; }

  // The functions of <cudag/detail/divert.hpp>.
  [[nodiscard]] DivertedLaunches& launches() const noexcept { return launches_; }
  [[nodiscard]] bool take(const RuntimeLaunch& launch);
  void note_query(CUstream stream, bool for_last_nodes);
  void note_graph_use(CUgraph graph, GraphUse use);
  void note_record(CUevent event, CUstream stream, unsigned flags);
  [[nodiscard]] CUevent note_wait(CUstream stream, CUevent event, unsigned flags);
  void note_outside_use(CUevent event) noexcept;
  [[nodiscard]] const void* note_copy(const void* source, std::size_t bytes, CUstream stream);
  /// Each leaves the capture if it must and can.
  void before_work_in(CUstream stream);
  void before_wait(std::optional<CUstream> stream);
  void before_allocation();
  /// Keeps the failure of one of those for `check`.
  void keep_failure() noexcept;

 private:
  /// The graph that is being captured, if `stream` is a part of this capture.
  [[nodiscard]] CUgraph graph_of(CUstream stream) const;
  void leave();
  void own(std::shared_ptr<const void> object);

  DivertedLaunches& launches_;
  GraphUses& graph_uses_;
  InterceptedCapture* outer_;
  bool pins_snapshots_;
  std::function<void(ByteRange)> before_snapshot_;
  std::vector<Snapshot> snapshots_;
  std::vector<CUevent> external_records_;
  std::vector<CUevent> plain_records_;
  std::shared_ptr<std::vector<std::shared_ptr<const void>>> owned_;
  std::function<std::size_t()> cut_;
  std::function<void()> leave_;
  CUstream stream_ = nullptr;
  std::size_t cut_weight_ = SIZE_MAX;
  bool forbids_allocations_ = false;
  bool was_left_ = false;
  bool exposed_ = false;
  bool count_was_short_ = false;  // The code has counted the nodes without its diverted launches.
  std::exception_ptr failure_;
  cuuint64_t id_ = 0;
  bool diverts_;
  bool external_record_used_ = false;
};

/// Whether the program is linked with cudag-intercept.
[[nodiscard]] bool is_intercepting() noexcept;

/// Throws `Errc::capture`, saying that an event which the capture records for the outside may be used too
/// early.
[[noreturn]] void refuse_external_record(const char* why);

}  // namespace cudag::detail
