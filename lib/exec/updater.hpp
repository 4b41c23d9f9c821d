#pragma once

#include "exec/runnable.hpp"
#include "patch/argument_patch.hpp"

namespace cudag::detail {

/// Says when a graph is instantiated in pieces, and how large they are.
struct Cutting {
  Reshaping reshaping = Reshaping::whole;
  std::size_t piece_size = 1;
};

/// Throws `Errc::bad_argument` for a size of 0.
Cutting cutting_for(const ExecOptions& options);

/// Chooses the route of each update, and owns the running exec and the cached ones.
class Updater : boost::noncopyable {
 public:
  /// Without `tasks`, no task reuses the capture of another.
  Updater(Backend& backend, std::size_t cache_size, TaskCache* tasks = nullptr, Cutting cutting = {}) noexcept
      : tasks_{tasks}, cutting_{cutting}, tools_{backend, cache_size, cutting.piece_size} {}
  ~Updater();

  /// Whether neither `graph` nor any of its `Param`s has changed since the last update.
  [[nodiscard]] bool up_to_date(const Graph& graph) const noexcept {
    if (contents_.whole == nullptr) return contents_.pieces != nullptr && contents_.pieces->up_to_date(graph);
    const Program& program = contents_.whole->program;
    const Source& source = program.bodies[0].source;
    return source.graph_id == graph.id() && source.version == graph.version() && !program.params.any_set();
  }

  UpdateReport update(const Graph& graph, MayInstantiate may_instantiate);

  /// The back end must have been entered. A damaged instance is first made again.
  void launch(const Stream& stream);
  void upload(const Stream& stream);

  [[nodiscard]] bool empty() const noexcept { return !running_; }
  [[nodiscard]] bool damaged() const noexcept { return running_ && running_->damaged(); }

  /// The running program, or the programs of the running pieces.
  [[nodiscard]] std::span<const Program* const> programs() const noexcept {
    return running_ ? running_->programs() : std::span<const Program* const>{};
  }

  /// The whole graph as one program or instance, or null until the first update. An `ExecInPieces` joins its
  /// pieces for these calls.
  [[nodiscard]] const Program* program() const { return running_ ? &running_->whole().program : nullptr; }
  [[nodiscard]] const Instance* instance() const {
    return running_ ? running_->whole_instance(tools_.backend) : nullptr;
  }

  /// Makes the next launch instantiate the whole program again. The exec must not be empty.
  void instantiate_again() { running_->whole().damaged = true; }

  /// Makes the next update that looks at all nodes set each copy and fill again, because their memory may
  /// have been freed and allocated again at the same address.
  void forget_operands() noexcept;

  /// Releases what the running exec's nodes own, as if it were cached. Only an update from a new graph may
  /// follow.
  void release_resources() noexcept;

  /// Sends the running exec and the cached ones to the release thread.
  void retire_all() noexcept;

  [[nodiscard]] std::vector<Node> last_changed() const;
  [[nodiscard]] CacheStats cache_stats() const noexcept { return tools_.cache.stats(); }
  void set_cache_size(std::size_t topologies) noexcept { tools_.cache.set_bound({topologies}); }

 private:
  /// Says which object knows the nodes that the last update changed.
  enum class ChangeSource : unsigned char { nobody, arguments, running };

  UpdateReport update_fully(const Graph& graph, MayInstantiate may_instantiate);
  void take_route(UpdateAttempt& attempt);
  bool revive(UpdateAttempt& attempt, Fit wanted);
  void rebuild(UpdateAttempt& attempt);
  [[nodiscard]] bool wants_pieces(const UpdateAttempt& attempt) const noexcept;

  /// Makes `next`, which may be null, the running exec. The previous one goes to the cache.
  void run(std::unique_ptr<RunnableGraph> next) noexcept;

  std::unique_ptr<RunnableGraph> running_;
  RunnableGraph::Contents contents_;  // Points into `running_`.
  TaskCache* tasks_;
  Cutting cutting_;
  ChangeSource change_source_ = ChangeSource::nobody;
  Route last_route_ = Route::unchanged;  // Valid while `change_source_` is `running`.
  UpdateTools tools_;
  ArgumentPatch arguments_{tools_.backend};
};

}  // namespace cudag::detail
