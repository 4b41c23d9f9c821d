#pragma once

#include "plan/backend.hpp"

namespace cudag::detail {

/// The commonest update, in one short pass: plain arguments of kernels were set, and nothing else.
/// After a long launch the caches are cold, and an update costs what it touches.
class ArgumentPatch {
 public:
  enum class Outcome : unsigned char {
    done,
    undone,   ///< The back end failed. A full patch will find out what to do.
    damaged,  ///< The same, and the instance could not be put back.
  };

  [[nodiscard]] static bool is_enough(const Program& program, const Graph& graph) noexcept {
    const Source& source = program.bodies[0].source;
    return source.graph_id == graph.id() && graph.only_arguments_since(source.version) &&
           !program.params.any_set();
  }

  [[nodiscard]] Outcome apply(Program& program, Instance& instance, const Graph& graph) noexcept;

  /// The steps that the last patch that was done changed.
  [[nodiscard]] const std::vector<StepIndex>& last_changed() const noexcept { return last_steps_; }

 private:
  void apply(Program& program, Instance& instance, BodyIndex body, const Graph& graph);
  [[nodiscard]] Outcome undo(Program& program, Instance& instance) noexcept;

  std::vector<StepIndex> steps_;
  std::vector<StepIndex> last_steps_;
  std::vector<std::byte> old_fields_;  // Those of `steps_`, one after another. It only grows.
  std::size_t used_ = 0;
  std::vector<std::pair<BodyIndex, std::uint64_t>> versions_;  // Of the inner bodies.
  Bytes scratch_;
};

}  // namespace cudag::detail
