#pragma once

#include <cudag/measure.hpp>
#include <cudag/picture.hpp>
#include <iosfwd>

namespace cudag {

/// Where the times of a profile come from.
enum class TimeSource : unsigned char {
  /// CUPTI's records of the exec's own kernels, copies and fills.
  cupti,
  /// Events around each node, in a temporary copy of the exec. They add to each duration, and a
  /// loop or branch is timed as a whole.
  events,
};

/// When one node ran.
struct NodeTime {
  struct Run {
    Microseconds start;
    Microseconds duration;
  };

  Node node;  ///< Not `valid()` if its graph is gone.
  std::string name;
  NodeKind kind = NodeKind::empty;
  std::size_t depth = 0;    ///< How many nodes are around it.
  Microseconds start{};     ///< From the start of the earliest node.
  Microseconds duration{};  ///< For a task or a node with a body, from its first work to its last.
  bool critical = false;    ///< It is on the critical path.

  /// One, except in a loop, where `duration` is their sum.
  std::vector<Run> runs;
};

/// The time of all runs of one kernel.
struct KernelTime {
  std::string name;       ///< As tables and pictures show it. No two in a profile are equal.
  std::string signature;  ///< Unshortened.
  std::size_t runs = 0;
  Microseconds duration{};
};

/// The times of one launch.
struct CUDAG_API Profile {
  TimeSource source = TimeSource::cupti;
  Microseconds total{};  ///< From the first start to the last end.

  /// The nodes that were timed, by start, each followed by those inside it.
  std::vector<NodeTime> nodes;

  /// The totals by kernel, longest first. Kernels inside tasks and loops count where they were timed.
  std::vector<KernelTime> kernels = {};

  /// Throws `Errc::bad_argument` if `node` was not timed.
  [[nodiscard]] const NodeTime& at(const Node& node) const;

  /// The path through the graph whose durations have the largest sum, with children opened up.
  [[nodiscard]] std::vector<NodeTime> critical_path() const;
};

/// Launches `exec` once in `stream`, waits for it, and gives its times: by CUPTI on a device, and by
/// events on the host. Throws `Errc::unsupported`, having launched nothing, where CUPTI is missing
/// or not permitted. `TimeSource::events` works everywhere.
[[nodiscard]] CUDAG_API Profile profile(GraphExec& exec, const Stream& stream);
[[nodiscard]] CUDAG_API Profile profile(GraphExec& exec, const Stream& stream, TimeSource source);

/// Each prints a table. That of a profile is followed by its kernels', if any of them ran more than once.
CUDAG_API std::ostream& operator<<(std::ostream& out, const Profile& profile);
CUDAG_API std::ostream& operator<<(std::ostream& out, const std::vector<KernelTime>& kernels);

/// The picture of `graph`, with nodes coloured by duration and the critical path in bold.
[[nodiscard]] CUDAG_API std::string to_dot(const GraphDef& graph, const Profile& profile,
                                           const PictureOptions& options = {});

/// JSON in the Chrome trace format, which Perfetto opens.
[[nodiscard]] CUDAG_API std::string to_chrome_trace(const Profile& profile);

}  // namespace cudag
