#pragma once

#include "memory/memory.hpp"
#include "program/backend.hpp"

namespace cudag::detail {

/// Makes the commonest update in one short pass: plain arguments of kernels were set, or their buffers
/// swapped. After a long launch the processor's caches are cold, so an update costs as much as the memory
/// that it touches.
class ArgumentPatch {
 public:
  enum class Outcome : unsigned char {
    done,
    undone,   ///< The back end failed. A full patch will find out what to do.
    damaged,  ///< The back end failed, and the instance could not be restored.
  };

  explicit ArgumentPatch(Backend& backend) noexcept : backend_{backend} {}

  [[nodiscard]] static bool is_enough(const Program& program, const Graph& graph) noexcept {
    const Source& source = program.bodies[0].source;
    return source.graph_id == graph.id() && graph.only_arguments_since(source.version) &&
           !program.params.any_set();
  }

  [[nodiscard]] Outcome apply(Program& program, Instance& instance, const Graph& graph) noexcept;

  /// The nodes that the last successful patch changed.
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
  // The program's binding, and the graph's.
  std::vector<std::pair<Binding*, const Binding*>> swaps_;
  // Each changed node, and its new fields in the graph.
  std::vector<std::pair<ExecNodeIndex, const std::byte*>> changes_;
  std::vector<std::pair<ExecNodeIndex, const std::byte*>> last_changes_;
  std::vector<std::pair<BodyIndex, std::uint64_t>> versions_;  // The new versions of the inner bodies.
  std::unique_ptr<Displaced> displaced_;                       // Empty between updates.
  Bytes scratch_;
};

}  // namespace cudag::detail
