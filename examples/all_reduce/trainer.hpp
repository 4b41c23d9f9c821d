#pragma once

#define OMPI_SKIP_MPICXX  // Open MPI's obsolete C++ bindings do not compile without warnings.
#include <mpi.h>
#include <nccl.h>

#include <cudag/cudag.hpp>

#include "common/cuda.hpp"

namespace example {

inline constexpr std::size_t weight_count = std::size_t{1} << 16U;

/// Where the data of one rank pulls weight `i`.
__host__ __device__ inline float target_of(int rank, std::size_t i) { return noise(rank * weight_count + i); }

struct Gradient {
  __host__ __device__ void operator()(std::size_t i, int rank, const float* weights, float* gradient) const {
    gradient[i] = weights[i] - target_of(rank, i);
  }
};

struct Learn {
  __host__ __device__ void operator()(std::size_t i, float rate, const float* mean, float* weights) const {
    weights[i] -= rate * mean[i];
  }
};

/// One rank's part in data-parallel gradient descent, on the current device. It must outlive the
/// graphs that hold its all-reduce, since NCCL waits for them when a communicator is destroyed.
class Trainer {
 public:
  Trainer() {
    check(MPI_Comm_rank(MPI_COMM_WORLD, &rank));
    check(MPI_Comm_size(MPI_COMM_WORLD, &ranks));
    ncclUniqueId id{};
    if (rank == 0) check(ncclGetUniqueId(&id));
    check(MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD));
    communicator_ = create<Communicator>(ncclCommInitRank, ranks, id, rank);
  }

  /// Queues the mean of all ranks' `local`.
  void all_reduce(cudaStream_t queue, const float* local, float* result) const {
    check(ncclAllReduce(local, result, weight_count, ncclFloat, ncclAvg, communicator_.get(), queue));
  }

  int rank = 0;
  int ranks = 0;
  cudag::Stream stream{cudag::Device::current()};
  cudag::Buffer<float> weights{stream.location(), weight_count};
  cudag::Buffer<float> gradient{stream.location(), weight_count};
  cudag::Buffer<float> mean{stream.location(), weight_count};

 private:
  using Communicator = Owned<ncclComm_t, ncclCommDestroy>;
  Communicator communicator_;
};

}  // namespace example
