#pragma once

#include <cstddef>
#include <cudag/detail/api.hpp>
#include <string>
#include <string_view>

namespace cudag {

/// How an update reached the driver.
enum class Route : unsigned char {
  unchanged,  ///< Nothing differed.
  patched,    ///< Single nodes were set, enabled or disabled.
  whole,      ///< A `Recorder` gave a capture to `cuGraphExecUpdate`, unread.
  cached,     ///< A shape that the exec had run before was taken back and patched.
  rebuilt,    ///< The graph was instantiated.
  partial,    ///< The graph runs in pieces, and only some of them were instantiated.
  direct,  ///< A `Recorder` ran the step in the stream, call by call or in batches, with no exec of its own.
};

CUDAG_API std::string_view to_string(Route route) noexcept;

struct UpdateReport {
  Route route = Route::unchanged;

  /// Nodes whose work differs from before. After a rebuild, all of them. Where the whole graph comes from the
  /// cache, "before" is when that shape last ran.
  std::size_t nodes_changed = 0;

  /// Calls that set, add or instantiate nodes. On the host, the calls that take their place.
  std::size_t driver_calls = 0;

  /// Why a patch was not enough, by node name. Empty if it was.
  std::string reason;
};

/// Asks `update` to throw `Errc::not_updatable` instead of instantiating.
struct InPlace {
  explicit InPlace() = default;
};
inline constexpr InPlace in_place{};

/// How an exec meets edits that change the shape of its graph.
enum class Reshaping : unsigned char {
  /// The first one instantiates the graph as a row of pieces with spare nodes, and later ones cost only
  /// what they touch. A graph of under a quarter of a piece stays whole.
  adaptive,
  /// Edits will come, so a graph of any size is in pieces from the start.
  expected,
  /// The graph is always one exec of the driver's.
  whole,
};

struct ExecOptions {
  /// Sends changed kernel arguments in one small kernel before the next launch, instead of one
  /// driver call for each node. Best when many nodes change at each step. No effect on the host, or
  /// with `device_launch`.
  bool device_patching = false;

  /// How many earlier shapes to keep instantiated. The least recently used goes first.
  std::size_t cache_size = 8;

  /// Leaves out edges that other edges imply when lowering. The graph keeps them.
  bool drop_implied_edges = true;

  /// Lets a kernel in a chain start while the one before it ends, if it is a `for_each`, one of cudag's fills
  /// and copies, or has `LaunchConfig::programmatic`.
  bool programmatic_edges = true;

  /// Runs kernels at their own priority instead of the stream's. A node with a priority implies it.
  bool node_priorities = false;

  /// Uploads each newly instantiated graph at once, so that its first launch is no slower.
  bool upload = false;

  /// Lets kernels launch `native_handle()`. Ask for the handle again after each update.
  bool device_launch = false;

  /// Makes `instantiate` and `update` throw `Errc::bad_argument` if two unordered nodes conflict on a buffer.
  bool refuse_hazards = true;

  /// Refuses hazards, checks the captures of tasks, and refuses a launch if the memory behind a raw pointer
  /// has been freed. `CUDAG_CHECK=1` in the environment does the same.
  bool checked = false;

  /// Has no effect with `device_launch`, or on a graph that must not be cut.
  Reshaping reshaping = Reshaping::adaptive;

  /// About how many nodes of a chain make a piece. Smaller ones are replaced faster, and launched slower.
  std::size_t piece_size = 384;

  /// Runs small fills and copies as kernels, which is faster. When it is off, each node is the driver's node
  /// of its kind, for profilers and comparisons.
  bool optimize = true;
};

struct CacheStats {
  std::size_t hits = 0;    ///< Updates that took the `cached` route.
  std::size_t misses = 0;  ///< Updates that replaced a shape by instantiating.
  std::size_t size = 0;    ///< Earlier shapes kept now.
};

}  // namespace cudag
