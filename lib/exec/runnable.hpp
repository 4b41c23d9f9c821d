#pragma once

#include "patch/exec_cache.hpp"
#include "pieces/piece_editor.hpp"

namespace cudag::detail {

/// Work that is ready to be launched, and that can wait in a cache while other work runs. A `GraphExec` runs
/// a `RunnableGraph`, and each part of a recorder's step runs a `StepExec`.
struct Runnable : Cached {
  /// The back end must have been entered. A damaged instance is first made again.
  virtual void launch(Backend& backend, const Stream& stream) = 0;

  /// The programs in the order in which they run. A capture that cudag has not read has none.
  [[nodiscard]] virtual std::span<const Program* const> programs() const noexcept = 0;
};

/// The objects that all updates of one exec share, so that a small update allocates nothing.
struct UpdateTools : boost::noncopyable {
  UpdateTools(Backend& its_backend, std::size_t cache_size, std::size_t piece_size) noexcept
      : backend{its_backend},
        cache{backend, {cache_size}, Eviction::on_request},
        piece_editor{backend, cache, piece_size} {}

  Backend& backend;
  ExecCache cache;
  Patch patch;
  PieceEditor piece_editor;
};

/// The state that one update carries from each route that it tries to the next.
struct UpdateAttempt {
  /// Keeps the reason of the first refusal for the report.
  void note(Refusal& refusal) {
    if (report.reason.empty()) report.reason = std::move(refusal.reason);
  }

  UpdateTools& tools;
  const Graph& graph;
  MayInstantiate may_instantiate;
  TaskBodies tasks;
  UpdateReport report;
  std::optional<std::size_t> topology_key;  ///< The graph's key, once a search of the cache has needed it.
};

/// How well a cached exec suits a graph, judged in constant time from the numbers of nodes and edges. The
/// cache is searched for each value in turn, in this order.
enum class Fit : unsigned char {
  exact,      ///< A whole exec has as many nodes and edges as the graph.
  possible,   ///< A whole exec has enough nodes, counting its removed ones.
  in_pieces,  ///< An exec in pieces was made from the graph, or has as many nodes.
  impossible,
};

/// Runs a whole `Graph` and can be updated from one. `WholeExec` and `ExecInPieces` implement it.
struct RunnableGraph : Runnable {
  static constexpr CacheSection cache_section = CacheSection::execs;

  /// What the hot paths of an update read without a virtual call. One of the pointers is set.
  struct Contents {
    LoweredProgram* whole = nullptr;
    const PieceSequence* pieces = nullptr;
  };
  [[nodiscard]] virtual Contents contents() noexcept = 0;

  /// Makes the running exec run the attempt's graph. If it cannot, it notes the reason in the attempt and
  /// returns false. After a refusal or an exception, the exec runs what it ran before.
  [[nodiscard]] virtual bool update(UpdateAttempt& attempt) = 0;

  /// Updates an exec that is in the cache, as one of so many `candidates`. On success, takes the exec out of
  /// the cache and returns it. Otherwise returns null.
  [[nodiscard]] virtual std::unique_ptr<RunnableGraph> revive(UpdateAttempt& attempt,
                                                              std::size_t candidates) = 0;

  [[nodiscard]] virtual Fit fit(const Graph& graph) const noexcept = 0;

  /// Whether an update from `graph` should try the running exec before it tries the cache.
  [[nodiscard]] virtual bool is_likely_to_match(const Graph& graph) const noexcept = 0;

  /// Gives up an equivalent exec that should run in place of this one before an update from `graph`, if it
  /// has one.
  [[nodiscard]] virtual std::unique_ptr<RunnableGraph> take_successor(const Graph& /*graph*/) {
    return nullptr;
  }

  /// The nodes that the last update changed, given the route that it took.
  [[nodiscard]] virtual std::vector<Node> last_changed(const UpdateTools& tools, Route route) = 0;

  virtual void upload(Backend& backend, const Stream& stream) = 0;
  [[nodiscard]] virtual bool damaged() const noexcept = 0;

  /// Makes the next update that looks at all nodes set each copy and fill again.
  virtual void forget_operands(Backend& backend) noexcept = 0;

  /// The whole graph as one program, and as one instance. Several threads may call these at once.
  [[nodiscard]] virtual LoweredProgram& whole() = 0;
  [[nodiscard]] virtual const Instance* whole_instance(Backend& backend) = 0;
};

}  // namespace cudag::detail
