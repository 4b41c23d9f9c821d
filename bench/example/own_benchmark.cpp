// A user's benchmark, as the manual shows it. It has no kernel, so any C++ compiler builds it.

// [snippet: own-benchmark]
#include <cudag/benchmark.hpp>
using namespace cudag;

UpdateComparison change_one_fill(const benchmark::State& state) {
  const Stream stream{default_location()};
  const Buffer<int> x{stream.location(), 256};
  const GraphDef g;
  const FillNode first = g.fill(x, 0);
  Flow chain = first;
  for (int i = 1; i < state.range(0); ++i) chain = chain >> g.fill(x, i);
  return measure_updates(g, stream, [&](std::size_t step) { first.set_value(static_cast<int>(step)); });
}

const auto* const registered = register_updates("fills", change_one_fill)->Arg(10);

int main(int argc, char** argv) { return run_benchmarks(argc, argv); }
// [end]
