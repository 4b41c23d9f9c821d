// Solves A x = b by Jacobi iteration, twice: with a graph whose arguments swap at every step, and
// with one launch of a graph that loops. It runs on the GPU, or on the CPU where there is none.

#include <cmath>
#include <cstdio>
#include <cudag/cudag.hpp>
#include <vector>

#include "../common/place.hpp"

using namespace cudag;

namespace {

constexpr std::size_t n = 512;
constexpr double tolerance = 1e-2;
constexpr unsigned most_iterations = 1'000'000;

struct Sweep {
  __host__ __device__ void operator()(std::size_t i, const float* a, const double* b, const double* x,
                                      double* next) const {
    double residual = b[i];
    for (std::size_t j = 0; j < n; ++j) residual -= a[i * n + j] * x[j];
    next[i] = x[i] + residual / a[i * n + i];
  }
};

struct StepLength {
  __host__ __device__ void operator()(std::size_t /*i*/, const double* x, const double* next,
                                      double* length) const {
    double sum = 0;
    for (std::size_t j = 0; j < n; ++j) sum += fabs(next[j] - x[j]);
    *length = sum;
  }
};

struct GoOn {
  __host__ __device__ void operator()(std::size_t /*i*/, const double* length, unsigned* iterations,
                                      ConditionHandle again) const {
    again.set(++*iterations < most_iterations && *length > tolerance);
  }
};

struct System {
  Location where;
  Buffer<float> a;
  Buffer<double> b;
};

struct Solution {
  unsigned iterations;
  std::vector<double> x;
};

System make_system(Location where) {
  std::vector<float> a(n * n, 1.0F);
  for (std::size_t i = 0; i < n; ++i) a[i * n + i] = n + 1;
  return {where, {where, a}, {where, std::vector<double>(n, 2.0 * n)}};
}

Solution solve_by_updates(const System& system) {
  const Buffer<double> both{system.where, std::vector<double>(2 * n, 0.0)};
  const Buffer<double> length{Host{}, 1};
  const Param<unsigned> done{0};
  const auto x = both.slice(done % 2 * n, n);
  const auto next = both.slice((done + 1) % 2 * n, n);

  const GraphDef g;
  g.for_each(n, Sweep{}, system.a, system.b, x, next) >> g.for_each(1, StepLength{}, x, next, length);

  const Stream stream{system.where};
  GraphExec exec{system.where};
  do {
    exec.launch(g, stream);
    done.set(done.get() + 1);
  } while (length.to_vector(stream)[0] > tolerance && done.get() < most_iterations);
  return {done.get(), both.slice(done.get() % 2 * n, n).to_vector()};
}

Solution solve_in_one_launch(const System& system) {
  const Buffer<double> x{system.where, std::vector<double>(n, 0.0)};
  const Buffer<double> next{system.where, n};
  const Buffer<double> length{system.where, 1};
  const Buffer<unsigned> iterations{system.where, {0U}};

  const GraphDef g;
  const Condition again = g.condition(1);
  const GraphDef body = g.while_loop(again).body();
  const auto sweep = body.for_each(n, Sweep{}, system.a, system.b, x, next);
  const auto measure = body.for_each(1, StepLength{}, x, next, length);
  sweep >> measure >> (body.copy(x, next) | body.for_each(1, GoOn{}, length, iterations, again));

  const Stream stream{system.where};
  g.instantiate(system.where).launch(stream);
  return {iterations.to_vector(stream)[0], x.to_vector()};
}

/// Prints a solution, and says whether it is the one that NVIDIA's sample for this system prints.
bool report(const char* method, const Solution& solution) {
  double error = 0;
  for (const double value : solution.x) error += std::fabs(value - 1.0);
  std::printf("%-28s %u iterations, L1 error %.3e\n", method, solution.iterations, error);
  return solution.iterations == 2954 && std::fabs(error - 4.988e-3) < 0.5e-6;
}

}  // namespace

int main(int argc, char** argv) try {
  const Location where = chosen_place(argc, argv);
  std::printf("Jacobi, %zu unknowns, on %s\n", n,
              where.is_device() ? "the GPU (device 0)" : "the CPU (Host{})");
  const System system = make_system(where);
  const bool updated = report("an update at each step:", solve_by_updates(system));
  const bool looped = report("one launch of a while_loop:", solve_in_one_launch(system));
  return updated && looped ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "jacobi: %s\n", error.what());
  return 1;
}
