#pragma once

#include "graph/graph.hpp"

namespace cudag::detail {

/// What one call of a captured function queued, with `Param`s as they are now. The work from
/// placeholders is compared with that from the real values.
class CapturedWork {
 public:
  CapturedWork(const Graph& graph, std::span<const NodeId> nodes);

  /// How this work differs from `real`, or nothing. `earlier` may be null, and is from placeholders too:
  /// bytes inside a kernel's struct that differ from it count as padding.
  [[nodiscard]] std::string difference(const CapturedWork& real, const CapturedWork* earlier) const;

 private:
  struct Entry {
    std::string label;
    Op op;  // Its fields are resolved.
    std::vector<std::pair<std::size_t, EdgeKind>> preds;
  };

  void add(const Graph& graph, std::span<const NodeId> nodes);

  std::vector<Entry> entries_;
};

}  // namespace cudag::detail
