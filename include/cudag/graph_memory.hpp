#pragma once

#include <cstddef>
#include <cudag/device.hpp>

namespace cudag {

/// The memory that a device holds for the graph buffers of all graphs.
struct GraphMemory {
  std::size_t used_bytes = 0;      ///< Mapped to some graph.
  std::size_t reserved_bytes = 0;  ///< Taken from the device, whether used or not.
  std::size_t peak_used_bytes = 0;
  std::size_t peak_reserved_bytes = 0;
};

CUDAG_API GraphMemory graph_memory(Device device = Device::current());

/// Starts both peaks again.
CUDAG_API void reset_graph_memory_peaks(Device device = Device::current());

/// Gives back the graph memory that no running or queued graph, and no live allocation, needs.
CUDAG_API void trim_graph_memory(Device device = Device::current());

}  // namespace cudag
