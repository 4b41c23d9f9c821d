#pragma once

#include "memory/memory.hpp"
#include "program/backend.hpp"

namespace cudag::detail {

/// The commonest update, in one short pass: plain arguments of kernels were set, or their buffers swapped.
/// After a long launch the caches are cold, and an update costs what it touches.
class ArgumentPatch {
 public:
  enum class Outcome : unsigned char {
    done,
    undone,   ///< The back end failed. A full patch will find out what to do.
    damaged,  ///< The same, and the instance could not be put back.
  };

  explicit ArgumentPatch(Backend& backend) noexcept : backend_{backend} {}

  [[nodiscard]] static bool is_enough(const Program& program, const Graph& graph) noexcept {
    const Source& source = program.bodies[0].source;
    return source.graph_id == graph.id() && graph.only_arguments_since(source.version) &&
           !program.params.any_set();
  }

  [[nodiscard]] Outcome apply(Program& program, Instance& instance, const Graph& graph) noexcept;

  /// The exec nodes that the last patch that was done changed.
  [[nodiscard]] std::vector<ExecNodeIndex> last_changed() const;
  [[nodiscard]] std::size_t last_count() const noexcept { return last_changes_.size(); }

 private:
  enum class Buffers : unsigned char { same, swapped };

  /// The buffers that an update takes out of the program.
  struct Displaced final : Retired {
    void drop_ordered_in(cudaStream_t stream) noexcept override {
      drop_if_ordered_in(first, stream);
      for (ResourcePtr& other : others) drop_if_ordered_in(other, stream);
    }

    ResourcePtr first;
    std::vector<ResourcePtr> others;
  };

  template <Buffers buffers>
  void send(Program& program, Instance& instance, BodyIndex body, const Graph& graph);
  bool note_swaps(ExecNode& exec_node, const Op& op);
  [[nodiscard]] Outcome apply_with_swaps(Program& program, Instance& instance, const Graph& graph) noexcept;
  void commit(Program& program, const Graph& graph) noexcept;
  [[nodiscard]] Outcome undo(const Program& program, Instance& instance) noexcept;

  Backend& backend_;
  std::vector<std::pair<Binding*, const Binding*>> swaps_;           // The exec node's, and the node's.
  std::vector<std::pair<ExecNodeIndex, const std::byte*>> changes_;  // With the new fields, in the graph.
  std::vector<std::pair<ExecNodeIndex, const std::byte*>> last_changes_;
  std::vector<std::pair<BodyIndex, std::uint64_t>> versions_;  // Of the inner bodies.
  std::unique_ptr<Displaced> displaced_;                       // Empty between updates.
  Bytes scratch_;
};

}  // namespace cudag::detail
