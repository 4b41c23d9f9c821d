// Data-parallel gradient descent with one process for each GPU, and an NCCL all-reduce in each
// step's graph. Start it with `mpirun -n GPUS`. with_cudag.hpp is the part to read.

#include "all_reduce/baselines.hpp"
#include "all_reduce/with_cudag.hpp"
#include "common/compare.hpp"

namespace example {
namespace {

/// Gives the ranks on each machine its GPUs in turn.
void choose_device() {
  MPI_Comm machine = MPI_COMM_NULL;
  int rank = 0;
  check(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine));
  check(MPI_Comm_rank(machine, &rank));
  check(MPI_Comm_free(&machine));
  check(cudaSetDevice(rank % cudag::Device::count()));
}

/// With these rates, `steps` steps from zero cover `steps / (steps + 1)` of the way to the optimum.
float rate_at(int step) { return 1.0F / static_cast<float>(step + 2); }

/// The optimum is the mean of all ranks' targets, so this fails if any rank was left out.
void expect_progress(const float* weights, int ranks, int steps) {
  for (std::size_t i = 0; i < weight_count; ++i) {
    double optimum = 0;
    for (int rank = 0; rank < ranks; ++rank) optimum += static_cast<double>(target_of(rank, i)) / ranks;
    if (std::abs(weights[i] - optimum * steps / (steps + 1)) > 1e-4)
      throw std::runtime_error{"weight " + std::to_string(i) + " is not where all ranks' data leads"};
  }
}

void compare_methods(Form form, const Trainer& trainer) {
  const int steps = form == Form::quick ? 20 : 500;
  const cudag::Buffer<float> result{cudag::Host{}, weight_count};
  cudaStream_t stream = trainer.stream.native_handle();
  const auto pass_of = [&](auto& training) {
    return [&](Stopwatch& host) {
      check(cudaMemsetAsync(trainer.weights.data(), 0, result.size_bytes(), stream));
      for (int step = 0; step < steps; ++step) host.time([&] { training.step(rate_at(step)); });
      check(cudaMemcpyAsync(result.data(), trainer.weights.data(), result.size_bytes(), cudaMemcpyDefault,
                            stream));
      trainer.stream.sync();
      return steps;
    };
  };

  StreamTraining plain{trainer};
  HandWrittenTraining hand_written{trainer};
  Training with_cudag{trainer};
  const auto timings = compare(form, result, 1e-6F,
                               {{"plain streams", pass_of(plain)},
                                {"hand-written graph", pass_of(hand_written)},
                                {"cudag", pass_of(with_cudag)}});
  expect_progress(result.data(), trainer.ranks, steps);
  check(MPI_Barrier(MPI_COMM_WORLD));
  if (trainer.rank != 0) return;
  std::printf("%zu weights, %d steps, ranks: %d\n", weight_count, steps, trainer.ranks);
  print(timings, "step");
}

void train(Form form) {
  check(MPI_Init(nullptr, nullptr));
  choose_device();
  auto trainer = std::make_unique<Trainer>();
  try {
    compare_methods(form, *trainer);
  } catch (const std::exception& error) {
    // The other ranks would wait for this one for ever.
    std::fprintf(stderr, "rank %d: %s\n", trainer->rank, error.what());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  trainer.reset();
  check(MPI_Finalize());
}

}  // namespace
}  // namespace example

int main(int argc, char** argv) { return example::run(argc, argv, example::train); }
