#pragma once

#include <boost/core/noncopyable.hpp>
#include <cudag/detail/divert.hpp>
#include <cudag/detail/plain_call.hpp>
#include <optional>

#include "order/dag.hpp"
#include "record/launch_checks.hpp"

namespace cudag::detail {

/// The launches that cudag-intercept kept out of one capture, and their places among its nodes.
class DivertedLaunches {
 public:
  /// The captured nodes and then the launches, as the vertices of one graph.
  struct Order {
    std::vector<std::uint32_t> vertices;  ///< In an order in which they can run.
    Dag dag;                              ///< Over the positions in `vertices`.
  };

  /// `priority` is that of the stream.
  DivertedLaunches(int device, int priority, LaunchChecks& checks) noexcept
      : device_{device}, priority_{priority}, checks_{checks} {}

  [[nodiscard]] int device() const noexcept { return device_; }
  /// From `start` until `stop`, `take` accepts launches in `stream`, whose capture has that id.
  void start(CUstream stream, cuuint64_t capture) noexcept;
  void stop() noexcept { open_ = false; }

  /// Forgets the launches of the last capture.
  void clear() noexcept;

  [[nodiscard]] std::uint32_t size() const noexcept { return static_cast<std::uint32_t>(launches_.size()); }

  [[nodiscard]] PlainCall call(std::uint32_t i) noexcept {
    const auto& [kernel, fields, programmatic] = launches_[i];
    return {
        as<Routine>(kernel->function), {&bytes_[fields], launch_fields_bytes + kernel->loaded->bytes}, {}};
  }

  [[nodiscard]] std::size_t most_shared_bytes() const noexcept { return most_shared_bytes_; }

  /// Whether launch `i` is a programmatic dependent launch.
  [[nodiscard]] bool overlaps(std::uint32_t i) const noexcept { return launches_[i].programmatic; }

  /// Whether a launch in `stream` finds the capture at least this heavy, and such that it can be ended and
  /// begun again. It must be a chain of kernels, copies and fills.
  [[nodiscard]] bool is_time_to_cut(CUstream stream, std::size_t weight);

  /// Makes a blank op launch `i`, and gives the subject, which the op does not own.
  const ResourcePtr& write(std::uint32_t i, Op& op) const;

  /// Each launch follows the one before and the capture's last nodes at the time. All other nodes follow it,
  /// which is right since no launch is taken once the capture may have forked.
  [[nodiscard]] Order order(const std::vector<CUgraphNode>& nodes) const;

  /// Adds the launches to the captured graph in that order, and gives the node of the last.
  CUgraphNode insert(CUgraph graph, const std::vector<CUgraphNode>& nodes) const;

  /// Returns false for a launch that must be captured, as is one that the runtime would refuse.
  bool take(const RuntimeLaunch& launch);

  /// Puts the launches so far into the open capture, and takes no more. The first does so only for the stream
  /// that they were taken from.
  void expose(CUstream stream) {
    if (stream == stream_) expose_all();
  }
  void expose_all();
  /// Makes what a forked stream has added to `graph` since then follow those launches.
  void order_after_exposed(CUgraph graph) const;

  /// Whether `node` was the last captured node at the last launch that was diverted.
  [[nodiscard]] bool any_follows(CUgraphNode node) const noexcept;

 private:
  struct Launch {
    const LaunchChecks::Known* kernel;
    std::size_t fields;  // Where they begin in `bytes_`.
    bool programmatic;
  };
  /// The capture's last node, from a launch on.
  struct Tail {
    std::uint32_t launch;
    CUgraphNode node;
    bool is_kernel;
  };

  [[nodiscard]] bool note_tails();
  [[nodiscard]] bool has_grown_as_chain(std::span<const CUgraphNode> tails, std::size_t added);

  int device_;
  int priority_;
  LaunchChecks& checks_;
  std::vector<Launch> launches_;
  std::vector<std::byte> bytes_;
  std::vector<Tail> tails_;
  CUstream stream_ = nullptr;
  cuuint64_t capture_ = 0;  // The driver's id.
  std::size_t nodes_ = 0;   // The capture's node count at the last launch, or after `expose`.
  CUgraphNode last_exposed_ = nullptr;
  std::size_t most_shared_bytes_ = 0;
  bool open_ = false;
  bool can_be_cut_ = true;
};

}  // namespace cudag::detail
