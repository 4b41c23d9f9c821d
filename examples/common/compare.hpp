#pragma once

// Runs one job in several ways, checks that they agree, and times them.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cudag/cudag.hpp>
#include <functional>
#include <limits>
#include <span>
#include <string_view>
#include <vector>

#include "common/cuda.hpp"

namespace example {

/// The quick form does enough to check the results, and too little for steady times.
enum class Form : unsigned char { full, quick };

/// Adds up the time that the calling thread spends in some calls.
class Stopwatch {
 public:
  template <class F>
  void time(F call) {
    const auto start = std::chrono::steady_clock::now();
    call();
    total_ += std::chrono::steady_clock::now() - start;
  }

  [[nodiscard]] double microseconds() const { return total_.count(); }

 private:
  std::chrono::duration<double, std::micro> total_{};
};

/// One way to do the job. `pass` does all of it, waits for it, and gives the number of steps.
/// It puts the calls that queue work on the stopwatch, and not those that wait.
struct Method {
  const char* name;
  std::function<std::size_t(Stopwatch& host)> pass;
};

/// Microseconds for each step: from start to end, and in the host's calls that queue work.
struct Timing {
  const char* name;
  double step;
  double host;
};

inline double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

/// Throws unless each element is within `tolerance` of the expected one. A NaN never is.
template <class T>
void expect_close(const char* name, std::span<const T> result, std::span<const T> expected, T tolerance) {
  for (std::size_t i = 0; i < result.size(); ++i) {
    if (std::abs(result[i] - expected[i]) <= tolerance) continue;
    throw std::runtime_error{std::string{name} + " gave " + std::to_string(result[i]) + " for element " +
                             std::to_string(i) + ", and plain streams gave " + std::to_string(expected[i])};
  }
}

/// Runs the methods in turn, round after round, and gives their median times. The first round warms
/// up. Each pass must overwrite all of `result`, which is on the host, with what the first pass gave.
template <class T>
std::vector<Timing> compare(Form form, const cudag::Buffer<T>& result, T tolerance,
                            const std::vector<Method>& methods) {
  const int rounds = form == Form::quick ? 1 : 7;
  std::vector<T> expected;
  std::vector<std::vector<double>> step(methods.size());
  std::vector<std::vector<double>> host(methods.size());
  for (int round = 0; round <= rounds; ++round) {
    for (std::size_t m = 0; m < methods.size(); ++m) {
      std::fill_n(result.data(), result.size(), std::numeric_limits<T>::quiet_NaN());
      Stopwatch whole;
      Stopwatch queueing;
      double steps = 0;
      whole.time([&] { steps = static_cast<double>(methods[m].pass(queueing)); });
      if (expected.empty()) expected.assign(result.data(), result.data() + result.size());
      expect_close<T>(methods[m].name, {result.data(), result.size()}, expected, tolerance);
      if (round == 0) continue;
      step[m].push_back(whole.microseconds() / steps);
      host[m].push_back(queueing.microseconds() / steps);
    }
  }
  std::vector<Timing> timings;
  timings.reserve(methods.size());
  for (std::size_t m = 0; m < methods.size(); ++m)
    timings.push_back({methods[m].name, median(step[m]), median(host[m])});
  return timings;
}

/// Prints a table in which a step is called `unit`.
inline void print(const std::vector<Timing>& timings, const char* unit) {
  cudaDeviceProp device{};
  check(cudaGetDeviceProperties(&device, cudag::Device::current().ordinal()));
  std::printf("All results agree. Microseconds per %s on %s:\n  %-36s %10s %10s\n", unit, device.name, "",
              "in all", "host");
  for (const Timing& row : timings) std::printf("  %-36s %10.2f %10.2f\n", row.name, row.step, row.host);
}

inline void print_target(const char* what, double ratio, double target) {
  std::printf("%s: %.2fx, target %.2fx, %s\n", what, ratio, target, ratio > target ? "met" : "missed");
}

/// The whole of `main`. The status is 77 without a GPU, and does not depend on any time.
inline int run(int argc, char** argv, void (*pipeline)(Form)) try {
  const bool quick = argc == 2 && std::string_view{argv[1]} == "--quick";
  if (argc > 1 && !quick) {
    std::fprintf(stderr, "usage: %s [--quick]\n", argv[0]);
    return 2;
  }
  if (cudag::Device::count() == 0) {
    std::puts("skipped: there is no GPU");
    return 77;
  }
  pipeline(quick ? Form::quick : Form::full);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
  return 1;
}

}  // namespace example
