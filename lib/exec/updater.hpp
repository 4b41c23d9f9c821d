#pragma once

#include <mutex>

#include "patch/argument_patch.hpp"
#include "pieces/piece_editor.hpp"

namespace cudag::detail {

/// When a graph is instantiated as an exec in pieces.
struct Cutting {
  Reshaping reshaping = Reshaping::whole;
  std::size_t piece_size = 1;
};

/// Throws `Errc::bad_argument` for a size of 0.
Cutting cutting_for(const ExecOptions& options);

/// Chooses the route of each update, and keeps what runs and what is cached.
class Updater : boost::noncopyable {
 public:
  /// Without `remembered`, no task remembers its captures.
  Updater(Backend& backend, std::size_t cache_size, RememberedTasks* remembered = nullptr,
          Cutting cutting = {}) noexcept
      : backend_{backend},
        remembered_{remembered},
        cutting_{cutting},
        cache_{backend, {cache_size}, Eviction::on_request},
        piece_editor_{backend, cache_, cutting.piece_size} {}
  ~Updater();

  /// Whether an update from `graph` would find nothing to look at.
  [[nodiscard]] bool up_to_date(const Graph& graph) const noexcept {
    if (!running_) return in_pieces_ && in_pieces_->up_to_date(graph);
    const Source& source = running_->program.bodies[0].source;
    return source.graph_id == graph.id() && source.version == graph.version() &&
           !running_->program.params.any_set();
  }

  UpdateReport update(const Graph& graph, MayInstantiate may_instantiate);

  /// The back end must have been entered. These first make again whatever was damaged.
  void launch(const Stream& stream);
  void upload(const Stream& stream);

  [[nodiscard]] bool empty() const noexcept { return !running_ && !in_pieces_; }
  [[nodiscard]] bool in_pieces() const noexcept { return in_pieces_ != nullptr; }

  /// What runs, in one program or in several.
  [[nodiscard]] std::span<const Program* const> programs() const noexcept;

  /// The whole graph, or null until the first update. The pieces of an exec in pieces are joined for these,
  /// in linear time. The joined instance then runs in their place, until the next change of shape.
  [[nodiscard]] const Program* program() const;
  [[nodiscard]] const Instance* instance() const;

  /// Makes the next launch instantiate the whole program again. The exec must not be empty.
  void instantiate_again() { whole()->damaged = true; }

  [[nodiscard]] bool damaged() const noexcept;

  /// Makes the next update that looks at all nodes set each copy and fill again, as their memory may be other
  /// memory at the same address.
  void forget_operands() noexcept;

  /// Treats what runs as if it were cached, and so owned nothing. Only an update from a new graph may follow.
  void let_go() noexcept;

  /// Empties it. The shapes go to the release thread.
  void retire_all() noexcept;

  [[nodiscard]] std::vector<Node> last_changed() const;
  [[nodiscard]] CacheStats cache_stats() const noexcept { return cache_.stats(); }
  void set_cache_size(std::size_t shapes) noexcept { cache_.set_bound({shapes}); }

 private:
  /// What one update carries from route to route.
  struct Attempt {
    const Graph& graph;
    MayInstantiate may_instantiate;
    TaskBodies tasks;
    UpdateReport report;
    std::optional<std::size_t> key;

    /// The first reason is the one to report.
    void note(Refusal& refusal) {
      if (report.reason.empty()) report.reason = std::move(refusal.reason);
    }
  };

  /// What the numbers of nodes and edges say of a shape.
  enum class Fit : unsigned char { impossible, possible, exact };

  /// What knows the nodes that the last update changed.
  enum class ChangeSource : unsigned char { nobody, arguments, patch, pieces, program };

  UpdateReport update_fully(const Graph& graph, MayInstantiate may_instantiate);
  void take_route(Attempt& attempt);
  bool patch_running(Attempt& attempt);
  bool prepare(Program& program, Instance& instance, Attempt& attempt, const Match::Given* given = nullptr);
  bool apply(WholeExec& shape, Attempt& attempt);
  bool revive(Attempt& attempt, Fit wanted);
  [[nodiscard]] static Fit fit(const Program& program, const Graph& graph) noexcept;
  [[nodiscard]] static bool has_key_of(WholeExec& shape, Attempt& attempt);
  [[nodiscard]] bool too_many_removed() const noexcept;
  void rebuild(Attempt& attempt);
  void run_new(std::unique_ptr<WholeExec> shape, Attempt& attempt) noexcept;

  // In piece_routes.cpp.
  bool update_pieces(ExecInPieces& exec, Attempt& attempt);
  bool revive_pieces(Attempt& attempt);
  bool make_pieces(Attempt& attempt);

  // In running.cpp.
  [[nodiscard]] WholeExec* whole() const;
  [[nodiscard]] WholeExec* launched_whole() const noexcept;
  void launch_what_runs(const Stream& stream);
  void run(std::unique_ptr<WholeExec> shape) noexcept;
  void run(std::unique_ptr<ExecInPieces> exec) noexcept;
  void stop_running() noexcept;
  void drop_joined() noexcept;

  Backend& backend_;
  RememberedTasks* remembered_;
  Cutting cutting_;
  std::unique_ptr<WholeExec> running_;  // At most one of this and the exec is there.
  const Program* running_program_ = nullptr;
  std::unique_ptr<ExecInPieces> in_pieces_;
  std::vector<Instance*> instances_;
  mutable std::unique_ptr<WholeExec> joined_;  // The exec as a whole, once that has been asked for.
  mutable std::mutex joining_;
  ExecCache cache_;
  ChangeSource change_source_ = ChangeSource::nobody;
  ArgumentPatch arguments_{backend_};
  Patch patch_;
  PieceEditor piece_editor_;
};

}  // namespace cudag::detail
