#pragma once

#include "graph/graph.hpp"

namespace cudag::detail {

/// Records the work that one call of a captured function queued, with `Param`s at their current values. This
/// lets a call with placeholders be compared with a call with the real values.
class CapturedWork {
 public:
  CapturedWork(const Graph& graph, std::span<const NodeId> nodes);

  /// Marks as padding the words inside a kernel's struct that differ from those of `other`, which is from a
  /// call with the same values.
  void ignore_padding(const CapturedWork& other);

  /// Describes how this work differs from `real`, ignoring padding. Returns an empty string if it does not.
  [[nodiscard]] std::string difference(const CapturedWork& real) const;

 private:
  struct Entry {
    std::string label;
    Op op;  // The node's op, with resolved fields.
    std::vector<std::pair<std::size_t, EdgeKind>> preds;
    std::vector<bool> padding;  // By byte of the fields.
  };

  void add(const Graph& graph, std::span<const NodeId> nodes);

  std::vector<Entry> entries_;
};

}  // namespace cudag::detail
