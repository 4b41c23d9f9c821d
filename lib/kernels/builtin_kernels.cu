// The library's own kernels. They are compiled to a fat binary that is embedded in the library and
// loaded through the driver, so that cudag needs no copy of the CUDA runtime.

#include <cuda_runtime.h>

#include "builtin_arguments.hpp"

using namespace cudag::detail;

#ifdef __clang_analyzer__  // The linter's Clang lacks this intrinsic.
template <class Unit>
__device__ Unit
__ldcv(const Unit* from);  // NOLINT(bugprone-reserved-identifier,readability-identifier-naming)
#endif

namespace {

__device__ std::size_t thread_index() { return std::size_t{blockIdx.x} * blockDim.x + threadIdx.x; }

/// Does nothing unless the kernel has a programmatic edge.
__device__ void wait_for_predecessor() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
}

__device__ void start_transfer(TransferFlags flags) {
  wait_for_predecessor();
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  if (flags.triggers) cudaTriggerProgrammaticLaunchCompletion();
#endif
  if (flags.fences) __threadfence_system();
}

/// Stores `read(x, y)` in this thread's unit of the destination.
template <class Unit, class Read>
__device__ void move_rows(const RowTransfer& transfer, const Read& read) {
  const unsigned x = blockIdx.x * blockDim.x + threadIdx.x;
  const unsigned y = blockIdx.y * blockDim.y + threadIdx.y;
  Unit* to = reinterpret_cast<Unit*>(transfer.to + std::size_t{y} * transfer.pitch) + x;
  start_transfer(transfer.flags);
  if (x < transfer.units && y < transfer.height) *to = read(x, y);
  if (transfer.done == nullptr) return;
  __syncthreads();
  if ((x | y) != 0) return;
  __threadfence_system();
  *static_cast<volatile std::uint32_t*>(transfer.done) = 1;
}

template <class Unit>
__device__ void fill_rows(const RowTransfer& transfer) {
  move_rows<Unit>(transfer, [&](unsigned x, unsigned) {
    return reinterpret_cast<const Unit*>(transfer.source)[x % (sizeof transfer.source / (sizeof(Unit)))];
  });
}

// A copy's loads bypass the caches, since the host may have written the source after it was cached.
template <class Unit>
__device__ void copy_rows(const RowTransfer& transfer) {
  move_rows<Unit>(transfer, [&](unsigned x, unsigned y) {
    return __ldcv(reinterpret_cast<const Unit*>(transfer.source[0] + y * transfer.source[1]) + x);
  });
}

/// Calls `move(Unit{}, y, z, offset)` for each aligned unit of the rows. Each remaining byte gets a call with
/// an `unsigned char` instead of a `Unit`.
template <class Unit, class Move>
__device__ void move_units(const Transfer& transfer, const Move& move) {
  const std::size_t units = (transfer.width - transfer.head) / sizeof(Unit);
  const std::size_t in_a_row = transfer.width - units * (sizeof(Unit) - 1);
  const std::size_t all = in_a_row * transfer.height * transfer.depth;
#pragma unroll 1
  for (std::size_t i = thread_index(); i < all; i += std::size_t{gridDim.x} * blockDim.x) {
    const std::size_t row = all == in_a_row ? 0 : i / in_a_row;
    const std::size_t z = transfer.depth == 1 ? 0 : row / transfer.height;
    const std::size_t y = row - z * transfer.height;
    const std::size_t column = i - row * in_a_row;
    if (column < units) {
      move(Unit{}, y, z, transfer.head + column * sizeof(Unit));
    } else {
      const std::size_t loose = column - units;
      move(static_cast<unsigned char>(0), y, z, loose < transfer.head ? loose : loose + units * sizeof(Unit));
    }
  }
}

template <class Move>
__device__ void run(const Transfer& transfer, const Move& move) {
  start_transfer(transfer.flags);
  if (transfer.unit == sizeof(uint4)) return move_units<uint4>(transfer, move);
  if (transfer.unit == sizeof(unsigned)) return move_units<unsigned>(transfer, move);
  move_units<unsigned char>(transfer, move);
}

template <class Unit>
__device__ Unit* unit_at(const TransferSide& side, std::size_t y, std::size_t z, std::size_t offset) {
  return reinterpret_cast<Unit*>(side.data + z * side.slice + y * side.row + offset);
}

__device__ void fill(const Transfer& transfer, const std::byte* pattern) {
  run(transfer, [&]<class Unit>(Unit, std::size_t y, std::size_t z, std::size_t offset) {
    const std::size_t place = offset + transfer.period - transfer.head;
    const std::size_t within =
        transfer.period == sizeof(uint4) ? place % sizeof(uint4) : place % transfer.period;
    *unit_at<Unit>(transfer.to, y, z, offset) = *reinterpret_cast<const Unit*>(pattern + within);
  });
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

__global__ void cudag_fill_1(const __grid_constant__ RowTransfer transfer) {
  fill_rows<unsigned char>(transfer);
}
__global__ void cudag_fill_4(const __grid_constant__ RowTransfer transfer) { fill_rows<unsigned>(transfer); }
__global__ void cudag_fill_16(const __grid_constant__ RowTransfer transfer) { fill_rows<uint4>(transfer); }
__global__ void cudag_copy_1(const __grid_constant__ RowTransfer transfer) {
  copy_rows<unsigned char>(transfer);
}
__global__ void cudag_copy_4(const __grid_constant__ RowTransfer transfer) { copy_rows<unsigned>(transfer); }
__global__ void cudag_copy_16(const __grid_constant__ RowTransfer transfer) { copy_rows<uint4>(transfer); }

__global__ void cudag_fill(const __grid_constant__ Transfer transfer,
                           const __grid_constant__ Blob<small_pattern> pattern) {
  fill(transfer, pattern.bytes);
}

__global__ void cudag_fill_large(const __grid_constant__ Transfer transfer,
                                 const __grid_constant__ Blob<large_pattern> pattern) {
  fill(transfer, pattern.bytes);
}

__global__ void cudag_copy(const __grid_constant__ Transfer transfer) {
  run(transfer, [&]<class Unit>(Unit, std::size_t y, std::size_t z, std::size_t offset) {
    *unit_at<Unit>(transfer.to, y, z, offset) = __ldcv(unit_at<Unit>(transfer.from, y, z, offset));
  });
}

__global__ void cudag_set_condition(cudaGraphConditionalHandle condition, const unsigned* word) {
  cudaGraphSetConditional(condition, *word);
}

__global__ void cudag_set_condition_from(cudaGraphConditionalHandle condition, std::uint64_t locator) {
  cudaGraphSetConditional(condition, condition_at(locator));
}

__global__ void cudag_count_passes(PassCount counter) {
  count_passes(counter, [](std::uint64_t condition, unsigned go) { cudaGraphSetConditional(condition, go); });
}

__global__ void cudag_feed(const __grid_constant__ Feeds feeds) {
  wait_for_predecessor();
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

__global__ void cudag_pass_on() { wait_for_predecessor(); }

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
