#pragma once

#include "graph/graph.hpp"

namespace cudag::detail {

/// What one call of a captured function queued, with `Param`s as they are now. The work from
/// placeholders is compared with that from the real values.
class CapturedWork {
 public:
  CapturedWork(const Graph& graph, std::span<const NodeId> nodes);

  /// Marks as padding the words inside a kernel's struct that differ from those of `earlier`, which is from a
  /// call with the same values.
  void ignore_padding(const CapturedWork& earlier);

  /// How this work differs from `real`, apart from the padding of either, or nothing.
  [[nodiscard]] std::string difference(const CapturedWork& real) const;

 private:
  struct Entry {
    std::string label;
    Op op;  // Its fields are resolved.
    std::vector<std::pair<std::size_t, EdgeKind>> preds;
    std::vector<bool> padding;  // By byte of the fields.
  };

  void add(const Graph& graph, std::span<const NodeId> nodes);

  std::vector<Entry> entries_;
};

}  // namespace cudag::detail
