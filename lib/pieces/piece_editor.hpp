#pragma once

#include <memory>

#include "pieces/changed_nodes.hpp"

namespace cudag::detail {

/// Brings execs in pieces up to date. Each piece that an edit touches is patched, or replaced by one from the
/// cache, or instantiated anew. One object serves all updates of an exec.
class PieceEditor : boost::noncopyable {
 public:
  PieceEditor(Backend& backend, ExecCache& cache, std::size_t piece_size) noexcept
      : backend_{backend}, cache_{cache}, piece_size_{piece_size} {}

  /// Throws `Refusal` if the graph cannot be an exec in pieces with these cuts, or if it would have to
  /// instantiate and may not. Whatever it throws, the exec runs what it did. An empty exec takes any graph.
  UpdateReport update(PieceSequence& sequence, const Graph& graph, TaskBodies& tasks,
                      MayInstantiate may_instantiate);

  /// The nodes whose work the last update changed.
  [[nodiscard]] std::vector<Node> last_changed(const PieceSequence& sequence) const {
    return last_.nodes(sequence);
  }

 private:
  class Edit;

  Backend& backend_;
  ExecCache& cache_;
  std::size_t piece_size_;
  std::vector<std::unique_ptr<Patch>> patches_;
  Slots scratch_;
  ChangedNodes last_;
};

}  // namespace cudag::detail
