#pragma once

// cudag's measurements in Google Benchmark, which the program must link. `cudag.hpp` leaves this out.

#include <benchmark/benchmark.h>

#include <cudag/detail/way_reporter.hpp>
#include <cudag/device.hpp>
#include <cudag/error.hpp>
#include <cudag/measure_updates.hpp>

namespace cudag {

/// Gives the median as the counter `name`, and the quartiles as `name.q1` and `name.q3`, in microseconds.
inline void set_counters(benchmark::State& state, const std::string& name, const Timing& timing) {
  state.counters[name] = Microseconds{timing.median}.count();
  state.counters[name + ".q1"] = Microseconds{timing.first_quartile}.count();
  state.counters[name + ".q3"] = Microseconds{timing.third_quartile}.count();
}

/// Registers a benchmark that takes its own samples: `body(state)` is called once for each repetition, and
/// gives the time to show. An exception becomes the benchmark's error. The result takes `Arg` and the like.
template <std::invocable<benchmark::State&> Body>
auto* register_self_timed(const std::string& name, Body body) {
  const auto run = [body = std::move(body)](benchmark::State& state) {
    while (state.KeepRunning()) {
      try {
        state.SetIterationTime(std::chrono::duration<double>{body(state)}.count());
      } catch (const std::exception& error) {
        state.SkipWithError(error.what());
      }
    }
  };
  auto* registered = benchmark::RegisterBenchmark(name.c_str(), run);
  return registered->Iterations(1)->UseManualTime()->Unit(benchmark::kMicrosecond);
}

/// Registers `compare(state)`, which sets a graph up and gives what `measure_updates` found. The time is the
/// step of the first way, which is cudag's own, and the label is the advice. Each way has the counters
/// `.host`, `.device` and `.step`. If the first way cannot do the job, the time is that of the next.
template <class Compare>
  requires std::is_invocable_r_v<UpdateComparison, const Compare&, benchmark::State&>
auto* register_updates(const std::string& name, Compare compare) {
  return register_self_timed(name, [compare = std::move(compare)](benchmark::State& state) {
    const UpdateComparison comparison = compare(state);
    if (comparison.rows.empty()) throw Error{Errc::bad_argument, "the comparison has no rows"};
    for (const UpdateTiming& row : comparison.rows) {
      set_counters(state, row.name + ".host", row.host);
      set_counters(state, row.name + ".device", row.device);
      set_counters(state, row.name + ".step", row.step);
    }
    std::string label = comparison.advice();
    for (const auto& [way, reason] : comparison.left_out)
      label.append(" Without ").append(way).append(": ").append(reason).append(".");
    state.SetLabel(label);
    return comparison.rows.front().step.median;
  });
}

/// Does the work of `BENCHMARK_MAIN()`, and gives the exit status. On the console, each way of
/// `register_updates` gets a row of its own. The results also name the card of device 0.
inline int run_benchmarks(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  if (Device::count() > 0) benchmark::AddCustomContext("card", Device{0}.name());
  benchmark::BenchmarkReporter* display = benchmark::CreateDefaultDisplayReporter();
  detail::WayReporter by_way{*display};
  const bool is_console = dynamic_cast<benchmark::ConsoleReporter*>(display) != nullptr;
  benchmark::RunSpecifiedBenchmarks(is_console ? &by_way : display);
  benchmark::Shutdown();
  return 0;
}

}  // namespace cudag
