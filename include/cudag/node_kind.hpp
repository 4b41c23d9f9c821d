#pragma once

#include <cudag/detail/api.hpp>
#include <string_view>

namespace cudag {

/// What a node does. Each kind has one typed handle.
enum class NodeKind : unsigned char {
  empty,
  kernel,
  copy,
  fill,
  host,
  record,
  wait,
  child,
  alloc,
  free,
  if_then,
  while_loop,
  switch_on,
  task,
  write_value,
  wait_value,
  prefetch,
  repeat,
};

/// When the later node of an edge may start. All but the first join kernel nodes only.
enum class EdgeKind : unsigned char {
  full,                    ///< After the earlier node has finished.
  programmatic,            ///< When it triggers. The later kernel must call `cudaGridDependencySynchronize`.
  launch_completion,       ///< When all its blocks have started. Orders no memory.
  programmatic_on_launch,  ///< As `programmatic`, and all its blocks trigger as they start.
};

CUDAG_API std::string_view to_string(NodeKind kind) noexcept;
CUDAG_API std::string_view to_string(EdgeKind kind) noexcept;

}  // namespace cudag
