// The library's own kernels. They are compiled to a fat binary that is embedded in the library and
// loaded through the driver, so that cudag needs no copy of the CUDA runtime.

#include <cuda_runtime.h>

#include "builtin_arguments.hpp"

using namespace cudag::detail;

namespace {

__device__ std::size_t thread_index() { return std::size_t{blockIdx.x} * blockDim.x + threadIdx.x; }

template <class Unit>
__device__ void fill_units(const FillShape& shape, const std::byte* pattern) {
  const std::size_t width = shape.width / sizeof(Unit);
  const std::size_t period = shape.pattern_bytes / sizeof(Unit);
  const std::size_t rows = shape.height * shape.depth;
  for (std::size_t i = thread_index(); i < width * rows; i += std::size_t{gridDim.x} * blockDim.x) {
    std::byte* start = shape.data;
    std::size_t column = i;
    if (rows > 1) {
      const std::size_t row = i / width;
      start += row / shape.height * shape.slice + row % shape.height * shape.row;
      column = i % width;
    }
    reinterpret_cast<Unit*>(start)[column] =
        reinterpret_cast<const Unit*>(pattern)[period == 1 ? 0 : column % period];
  }
}

__device__ void fill(const FillShape& shape, const std::byte* pattern) {
  if (shape.unit == sizeof(uint4)) return fill_units<uint4>(shape, pattern);
  if (shape.unit == sizeof(uint2)) return fill_units<uint2>(shape, pattern);
  if (shape.unit == sizeof(unsigned)) return fill_units<unsigned>(shape, pattern);
  fill_units<std::byte>(shape, pattern);
}

template <class Unit>
__device__ void copy_units(const CopyShape& shape) {
  const std::size_t width = shape.width / sizeof(Unit);
  for (std::size_t i = thread_index(); i < width * shape.height * shape.depth;
       i += std::size_t{gridDim.x} * blockDim.x) {
    const auto at = [&, row = i / width](const CopySide& side) -> Unit& {
      std::byte* start = side.data + row / shape.height * side.slice + row % shape.height * side.row;
      return reinterpret_cast<Unit*>(start)[i % width];
    };
    at(shape.to) = at(shape.from);
  }
}

// A lost patch would be a wrong result, and a trap is at least reported.
__device__ void set_argument(void* node, std::size_t offset, const void* value, std::size_t bytes) {
  if (cudaGraphKernelNodeSetParam(static_cast<cudaGraphDeviceNode_t>(node), offset, value, bytes) !=
      cudaSuccess)
    __trap();
}

}  // namespace

extern "C" {

__device__ unsigned cudag_spare_word;

__global__ void cudag_fill(FillShape shape, const __grid_constant__ Blob<small_pattern> pattern) {
  fill(shape, pattern.bytes);
}

__global__ void cudag_fill_large(FillShape shape, const __grid_constant__ Blob<large_pattern> pattern) {
  fill(shape, pattern.bytes);
}

__global__ void cudag_copy(CopyShape shape) {
  shape.unit == sizeof(uint4) ? copy_units<uint4>(shape) : copy_units<std::byte>(shape);
}

__global__ void cudag_set_condition(cudaGraphConditionalHandle condition, const unsigned* word) {
  cudaGraphSetConditional(condition, *word);
}

__global__ void cudag_set_condition_from(cudaGraphConditionalHandle condition, std::uint64_t locator) {
  cudaGraphSetConditional(condition, condition_at(locator));
}

__global__ void cudag_count_passes(PassCount step) {
  count_passes(step, [](std::uint64_t condition, unsigned go) { cudaGraphSetConditional(condition, go); });
}

__global__ void cudag_feed(const __grid_constant__ Feeds feeds) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
  std::uint64_t room = 0;
  for (std::size_t i = 0; i < feeds.size; ++i) {
    const Feed& feed = feeds.list[i];
    set_argument(feeds.node, feed.offset, fed_value(feed.locator, static_cast<NumberType>(feed.type), room),
                 feed.bytes);
  }
  if (feeds.count == 0) return;
  room = min(count_now(feeds.count), locator_bit - 1);
  set_argument(feeds.node, 0, &room, sizeof room);
}

__global__ void cudag_reset_condition(cudaGraphConditionalHandle condition, unsigned value) {
  cudaGraphSetConditional(condition, value);
}

__global__ void cudag_pass_on() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
}

__global__ void cudag_patch_nodes(const ArgumentPiece* pieces, std::size_t count) {
  if (thread_index() >= count) return;
  const ArgumentPiece piece = pieces[thread_index()];
  set_argument(piece.target.node, piece.target.offset, piece.value, piece.target.bytes);
}

__global__ void cudag_broadcast(const PatchTarget* targets, std::size_t count,
                                Blob<largest_broadcast> value) {
  if (thread_index() >= count) return;
  const PatchTarget target = targets[thread_index()];
  set_argument(target.node, target.offset, value.bytes, target.bytes);
}
}
