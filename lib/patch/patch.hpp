#pragma once

#include "patch/match.hpp"
#include "program/release_resources.hpp"

namespace cudag::detail {

/// Turns a program into what a graph of the same topology describes, in three stages. `prepare` changes
/// nothing, `apply` changes the instance, and `commit` changes the program and cannot fail. One object serves
/// all updates of an exec, so that a small patch allocates nothing.
class Patch {
 public:
  /// Throws `Refusal` if the graph has another topology, or a change that no per-node call expresses.
  void prepare(Program& program, Instance& instance, const Graph& graph, TaskBodies& tasks, Patience patience,
               const Match::Given* given = nullptr);

  /// Changes the instance. If this throws, `undo` must follow.
  void apply();

  /// Returns false if the instance could not be put back, and so no longer runs the program.
  [[nodiscard]] bool undo() noexcept;

  /// Changes the program, and returns the resources that the patch displaced, or null.
  [[nodiscard]] std::unique_ptr<ReleasedResources> commit() noexcept;

  /// Discards a patch that was not committed.
  void abandon() noexcept;

  [[nodiscard]] std::size_t nodes_changed() const noexcept { return nodes_changed_; }
  [[nodiscard]] std::size_t nodes_removed() const noexcept { return match_.removed; }
  [[nodiscard]] bool changes_anything() const noexcept { return nodes_changed_ > 0 || match_.edges_differ; }

  /// The symbols that the program will have after the commit, and whether they differ from its present ones.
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
    ExecNodeIndex index;
    std::uint32_t resolved;  ///< The offset of the fields in `resolved_`, or `none` if `op` has them.
    std::uint32_t staged;    ///< The position of the new op in `released_`, or `none` if only fields change.
    Action action;
    ExecNode::State state;
    bool counts;
    /// The node's bindings had been released, and those of `op` fit into their storage.
    bool adopts = false;
  };

  void add_param_users(TaskBodies& tasks, Patience patience);
  void consider(const Match::Suspect& suspect);
  void consider_grid_user(ExecNodeIndex index);
  [[nodiscard]] static Extent extent_of(Action action) noexcept;
  void consider_removal(ExecNodeIndex index);
  [[nodiscard]] Action choose(ExecNodeIndex index, const Work& was, const Work& now) const;
  std::uint32_t stage(ExecNodeIndex index, Op op);
  [[nodiscard]] std::string label(ExecNodeIndex index) const;
  void apply(const Change& change);
  void send_argument_users();

  Program* program_ = nullptr;
  Instance* instance_ = nullptr;
  Match match_;
  std::vector<Change> changes_;
  // Kernels that only take a new value of a `Param`. They need no `Change`, since their ops hold no such
  // value.
  std::vector<ExecNodeIndex> argument_users_;
  std::vector<ExecNodeIndex> grid_users_;
  bool swaps_buffers_ = false;
  std::vector<const Resource*> broadcasts_;
  std::vector<std::byte> resolved_;
  std::unique_ptr<ReleasedResources> released_;
  std::vector<bool> suspected_;
  Bytes was_;
  Bytes now_;
  std::size_t applied_ = 0;
  // The argument user that is being sent. Once this is set, any of them may have been sent.
  ExecNodeIndex argument_user_ = none;
  std::size_t nodes_changed_ = 0;
  std::size_t displaced_params_ = 0;

  std::vector<Change> last_changes_;
  std::vector<ExecNodeIndex> last_argument_users_;
  std::vector<const Resource*> last_broadcasts_;
};

}  // namespace cudag::detail
