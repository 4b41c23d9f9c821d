// Solves Poisson's equation by conjugate gradients with cuSPARSE and cuBLAS, in one launch of a
// graph that loops. with_cudag.hpp is the part to read.

#include "common/compare.hpp"
#include "conjugate_gradients/baselines.hpp"
#include "conjugate_gradients/with_cudag.hpp"

namespace example {
namespace {

constexpr int side = 100;
constexpr int unknowns = side * side;

/// The five-point Laplacian on a square grid.
Matrix laplacian() {
  Matrix a;
  const auto add = [&a](int column, double value) {
    a.columns.push_back(column);
    a.values.push_back(value);
  };
  for (int i = 0; i < unknowns; ++i) {
    if (i >= side) add(i - side, -1);
    if (i % side > 0) add(i - 1, -1);
    add(i, 4);
    if (i % side < side - 1) add(i + 1, -1);
    if (i + side < unknowns) add(i + side, -1);
    a.row_starts.push_back(static_cast<int>(a.columns.size()));
  }
  return a;
}

double residual_norm(const Matrix& a, const double* x, const std::vector<double>& b) {
  double sum = 0;
  for (int i = 0; i < unknowns; ++i) {
    double r = b[i];
    for (int k = a.row_starts[i]; k < a.row_starts[i + 1]; ++k) r -= a.values[k] * x[a.columns[k]];
    sum += r * r;
  }
  return std::sqrt(sum);
}

void solve(Form form) {
  const Matrix a = laplacian();
  std::vector<double> b(unknowns);
  for (int i = 0; i < unknowns; ++i) b[i] = noise(i);
  const Solver solver{a, b};
  cudaStream_t stream = solver.stream().native_handle();
  const cudag::Buffer<double> x{cudag::Host{}, unknowns};
  const cudag::Buffer<unsigned> word{cudag::Host{}, 1};
  const HostFlag again{word.data()};

  // A pass of a while node costs as much as two small kernels, so it pays to put several iterations in one.
  constexpr int several = 4;
  const auto captured = [&](int count) {
    return instantiate_raw(capture_raw(stream, [&] { solver.iterate(stream, count, again); }));
  };
  const RawExec one_captured = captured(1);
  const RawExec several_captured = captured(several);
  const RawExec hand_written = hand_written_solve(solver, several);
  cudag::GraphExec one_per_pass = whole_solve(solver, 1);
  cudag::GraphExec several_per_pass = whole_solve(solver, several);

  const auto launching = [stream](const RawExec& exec) {
    return [stream, raw = exec.get()] { check(cudaGraphLaunch(raw, stream)); };
  };
  const auto looping = [&](auto iterate) {
    return [&, iterate](Stopwatch& host) {
      loop_on_host(solver, again, host, iterate);
      return solver.finish(x);
    };
  };
  const auto at_once = [&](auto launch) {
    return [&, launch](Stopwatch& host) {
      host.time(launch);
      return solver.finish(x);
    };
  };
  // cuSPARSE's default product may round differently from run to run, so the solutions may too.
  const auto timings =
      compare(form, x, 1e-7,
              {{"plain streams", looping([&] { solver.iterate(stream, 1, again); })},
               {"host loop over a captured iteration", looping(launching(one_captured))},
               {"host loop over four", looping(launching(several_captured))},
               {"hand-written while node over four", at_once(launching(hand_written))},
               {"cudag, while_loop over one", at_once([&] { one_per_pass.launch(solver.stream()); })},
               {"cudag, while_loop over four", at_once([&] { several_per_pass.launch(solver.stream()); })}});

  const unsigned iterations = solver.finish(x);
  const double residual = residual_norm(a, x.data(), b);
  std::printf("%d unknowns, %u iterations, residual %.2e\n", unknowns, iterations, residual);
  if (residual > 2 * Turn::tolerance) throw std::runtime_error{"the solution does not solve the system"};
  print(timings, "iteration");
  print_target("Faster than a host loop over a captured iteration", timings[1].step / timings.back().step,
               1.25);
}

}  // namespace
}  // namespace example

int main(int argc, char** argv) { return example::run(argc, argv, example::solve); }
