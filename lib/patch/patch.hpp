#pragma once

#include "patch/match.hpp"
#include "program/release_resources.hpp"

namespace cudag::detail {

/// Turns one program into what a graph of the same shape describes, in three stages. `prepare`
/// changes nothing, `apply` changes the instance, and `commit`, which cannot fail, the program.
/// One object serves all updates of an exec, so that a small patch allocates nothing.
class Patch {
 public:
  /// Throws `Refusal` if the graph has another shape, or a change that no per-node call expresses.
  void prepare(Program& program, Instance& instance, const Graph& graph, TaskBodies& tasks, Patience patience,
               const Match::Given* given = nullptr);

  /// If it throws, `undo` must follow.
  void apply();

  /// Returns false if the instance could not be put back, and so no longer runs the program.
  [[nodiscard]] bool undo() noexcept;

  /// Gives what it displaced, or null.
  [[nodiscard]] std::unique_ptr<ReleasedResources> commit() noexcept;

  /// Lets go of a patch that was not committed.
  void abandon() noexcept;

  [[nodiscard]] std::size_t nodes_changed() const noexcept { return nodes_changed_; }
  [[nodiscard]] std::size_t nodes_removed() const noexcept { return match_.removed; }
  [[nodiscard]] bool changes_anything() const noexcept { return nodes_changed_ > 0 || match_.edges_differ; }

  /// Those that the program is to have, and whether any of them is another than now.
  [[nodiscard]] const SymbolTable& symbols() const noexcept;
  [[nodiscard]] bool changes_symbols() const noexcept { return match_.symbols.has_value(); }

  /// The exec nodes that the last committed patch changed in `program`.
  [[nodiscard]] std::vector<ExecNodeIndex> last_changed(Program& program) const;

 private:
  enum class Action : unsigned char {
    nothing,
    refresh,
    set_arguments,
    set_arguments_and_grid,
    set_everything
  };

  struct Change {
    const Op* op;  ///< Null for an exec node that is removed.
    ExecNodeIndex exec_node;
    std::uint32_t resolved;  ///< Where its fields are in `resolved_`, or `none` if `op` has them.
    std::uint32_t staged;    ///< Its copy among the leftovers, or `none` if only fields change.
    Action action;
    ExecNode::State state;
    bool counts;
    bool adopts = false;  ///< It was stripped, and takes the bindings of `op` into the room that it has.
  };

  void add_param_users(TaskBodies& tasks, Patience patience);
  void consider(const Match::Suspect& suspect);
  void follow(ExecNodeIndex index);
  [[nodiscard]] static Extent extent_of(Action action) noexcept;
  void consider_removal(ExecNodeIndex exec_node);
  [[nodiscard]] Action choose(ExecNodeIndex exec_node, const Work& was, const Work& now) const;
  std::uint32_t stage(ExecNodeIndex exec_node, Op op);
  [[nodiscard]] std::string label(ExecNodeIndex exec_node) const;
  void apply(const Change& change);
  void send_takers();

  Program* program_ = nullptr;
  Instance* instance_ = nullptr;
  Match match_;
  std::vector<Change> changes_;
  std::vector<ExecNodeIndex>
      argument_users_;  // They need no `Change`, since the program holds no value of a `Param`.
  std::vector<ExecNodeIndex> grid_users_;
  bool swaps_buffers_ = false;
  std::vector<const Resource*> broadcasts_;
  std::vector<std::byte> resolved_;
  std::unique_ptr<ReleasedResources> leftovers_;
  std::vector<bool> suspected_;
  Bytes was_;
  Bytes now_;
  std::size_t applied_ = 0;
  ExecNodeIndex argument_user_ = none;  // The one that is being sent. From the first on, any may have been.
  std::size_t nodes_changed_ = 0;
  std::size_t displaced_params_ = 0;

  std::vector<Change> last_changes_;
  std::vector<ExecNodeIndex> last_takers_;
  std::vector<const Resource*> last_broadcasts_;
};

}  // namespace cudag::detail
