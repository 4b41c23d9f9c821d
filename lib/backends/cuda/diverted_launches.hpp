#pragma once

#include <boost/core/noncopyable.hpp>
#include <cudag/detail/divert.hpp>
#include <cudag/detail/plain_call.hpp>
#include <optional>

#include "backends/capture/captured_functions.hpp"
#include "kernels/function.hpp"
#include "order/dag.hpp"

namespace cudag::detail {

/// The launches that cudag-intercept kept out of one capture, and their places among its nodes.
class DivertedLaunches {
 public:
  /// Diverts this thread's launches for its own life. It is made before the capture of `stream`, or of a
  /// private one, begins, with the device current.
  class Scope : boost::noncopyable {
   public:
    Scope(DivertedLaunches& launches, std::optional<CUstream> stream);
    ~Scope();

    /// The capture has begun.
    void start(CUstream stream);

   private:
    DivertedLaunches& launches_;
    DivertedLaunches* outer_;
    bool wanted_ = false;
  };

  /// The captured nodes and then the launches, as the vertices of one graph.
  struct Order {
    std::vector<std::uint32_t> vertices;  ///< In an order in which they can run.
    Dag dag;                              ///< Over the positions in `vertices`.
  };

  DivertedLaunches(int device, CapturedFunctions& functions) noexcept
      : device_{device}, functions_{functions} {}

  /// Forgets the launches of the last capture.
  void clear() noexcept;

  [[nodiscard]] std::uint32_t size() const noexcept { return static_cast<std::uint32_t>(launches_.size()); }

  [[nodiscard]] PlainCall call(std::uint32_t i) noexcept {
    const auto& [kernel, fields] = launches_[i];
    return {
        as<Routine>(kernel->function), {&bytes_[fields], launch_fields_bytes + kernel->loaded->bytes}, {}};
  }

  /// Makes a blank op launch `i`, and gives the subject, which the op does not own.
  const ResourcePtr& write(std::uint32_t i, Op& op) const;

  /// Each launch follows the one before and the capture's last nodes at the time. All other nodes follow
  /// it, so work in a forked stream enters at its join.
  [[nodiscard]] Order order(CUgraph graph, const std::vector<CUgraphNode>& nodes) const;

  /// Adds the launches to the captured graph in that order, with the priority of their stream.
  void insert(CUgraph graph, const std::vector<CUgraphNode>& nodes, int priority) const;

  /// Returns false for a launch that must be captured, as is one that the runtime would refuse.
  bool take(const RuntimeLaunch& launch);
  void stop(CUstream stream) noexcept { open_ = open_ && stream != stream_; }

  /// Between a fork and its join, launches are captured, so that they overlap the fork's as they were meant
  /// to.
  void note_wait(CUstream stream) noexcept {
    forks_ = stream != stream_ ? forks_ + 1 : std::max(forks_ - 1, 0);
  }

 private:
  struct Known {
    ResourcePtr function;  // Null if it cannot be found.
    const LoadedFunction* loaded = nullptr;
    std::uint64_t capture = 0;
  };
  struct Launch {
    const Known* kernel;
    std::size_t fields;  // Where they begin in `bytes_`.
  };
  /// The capture's last nodes, from a launch on.
  struct Tails {
    std::uint32_t launch;
    std::vector<CUgraphNode> nodes;
  };

  const Known& kernel_of(const RuntimeLaunch& launch);
  [[nodiscard]] bool note_tails();

  int device_;
  CapturedFunctions& functions_;
  std::unordered_map<const void*, Known> kernels_;
  std::pair<const void*, const Known*> last_kernel_;
  std::vector<Launch> launches_;
  std::vector<std::byte> bytes_;
  std::vector<Tails> tails_;
  CUstream stream_ = nullptr;
  cuuint64_t capture_ = 0;  // The driver's id.
  int forks_ = 0;
  bool open_ = false;
};

}  // namespace cudag::detail
