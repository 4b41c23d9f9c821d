#pragma once

#include <memory>

#include "pieces/changed_nodes.hpp"

namespace cudag::detail {

/// Brings a sequence of pieces up to date. Each piece that an edit touches is patched, or replaced by one
/// from the cache, or instantiated anew. One object serves all updates of an exec.
class PieceEditor : boost::noncopyable {
 public:
  PieceEditor(Backend& backend, ExecCache& cache, std::size_t piece_size) noexcept
      : backend_{backend}, cache_{cache}, piece_size_{piece_size} {}

  /// Throws `Refusal` if the graph cannot run in pieces with these cuts, or if a piece would have to be
  /// instantiated and may not be. After any exception, the sequence runs what it ran before. An empty
  /// sequence takes any graph.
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
