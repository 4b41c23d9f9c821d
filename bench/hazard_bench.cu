// `hazards` and `order_by_data`, against instantiating the same graph and against a tenth of the nodes.

#include <malloc.h>

#include <atomic>
#include <cudag/cudag.hpp>
#include <thread>

#include "harness.hpp"

namespace {

using namespace cudag;
using bench::Contest;
using bench::Laps;

__global__ void combine(const float* left, const float* right, const float* shared, float* out) {
  *out = *left + *right + *shared;
}

/// Layers of `width` kernels with no edges. Each writes a cell of its own, and reads two of the layer
/// before and one that the first node wrote for all.
GraphDef describe(Location where, std::size_t width, std::size_t size) {
  const Buffer<float> cells{where, size + width};
  const auto cell = [&](std::size_t i) { return cells.slice(i, 1); };
  const GraphDef g;
  g.fill(cells.slice(0, width), 0.0F);
  for (std::size_t i = 0; i + 1 < size; ++i) {
    const std::size_t layer = i - i % width;
    g.launch({}, combine, cell(i), cell(layer + (i + 1) % width), cell(0), cell(i + width));
  }
  return g;
}

/// The most heap that `work` holds beyond what was there, as sampled by another thread.
template <class F>
double peak_bytes(const F& work) {
  const auto in_use = [] {
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
  };
  const std::size_t before = in_use();
  std::size_t peak = before;
  std::atomic<bool> done{false};
  std::thread sampler{[&] {
    for (; !done; std::this_thread::sleep_for(std::chrono::microseconds{20})) peak = std::max(peak, in_use());
  }};
  work();
  done = true;
  sampler.join();
  return static_cast<double>(peak - before);
}

/// Enters the contenders "<prefix>order" and "<prefix>hazards", and gives the ordered graph.
GraphDef enter_both(Contest& contest, const std::string& prefix, const GraphDef& unordered) {
  const GraphDef ordered = unordered.clone();
  ordered.order_by_data();
  contest.enter(prefix + "order", [unordered](Laps& laps) {
    const GraphDef g = unordered.clone();
    laps.time("host", [&] { g.order_by_data(); });
  });
  contest.enter(prefix + "hazards", [ordered](Laps& laps) {
    laps.time("host", [&] { bench::require(ordered.hazards().empty(), "an ordered graph has no hazards"); });
  });
  return ordered;
}

void against_instantiating(Contest& contest, std::size_t width, std::size_t size) {
  const GraphDef g = enter_both(contest, "", describe(Device{0}, width, size));
  contest.enter("instantiate", [g](Laps& laps) {
    GraphExec exec{Device{0}};
    laps.time("host", [&] { exec.update(g); });
  });
  contest.run();
}

void against_a_tenth(Contest& contest, std::size_t width, std::size_t large_size) {
  for (const std::size_t size : {large_size / 10, large_size}) {
    const std::string prefix = size == large_size ? "large_" : "small_";
    const GraphDef unordered = describe(Host{}, width, size);
    const GraphDef ordered = enter_both(contest, prefix, unordered);
    double order = 0;
    double hazards = 0;
    for (int i = 0; i < 3; ++i) {
      const GraphDef g = unordered.clone();
      order = std::max(order, peak_bytes([&] { g.order_by_data(); }));
      hazards = std::max(hazards, peak_bytes([&] { static_cast<void>(ordered.hazards()); }));
    }
    contest.note(prefix + "order.bytes", order);
    contest.note(prefix + "hazards.bytes", hazards);
  }
  contest.run();
}

void add_benchmarks(const bench::Options& options) {
  const std::size_t large = options.largest();
  for (const std::size_t width : {1, 8, 1000}) {
    const std::string shape = "/width" + std::to_string(width) + '/';
    for (const std::size_t size : options.sizes_up_to(10'000)) {
      bench::add("hazard/cost" + shape + std::to_string(size), bench::Needs::gpu,
                 [=](Contest& contest) { against_instantiating(contest, width, size); });
    }
    bench::add("hazard/scale" + shape + std::to_string(large), bench::Needs::cpu,
               [=](Contest& contest) { against_a_tenth(contest, width, large); });
  }
}

const bench::Suite suite{add_benchmarks};

}  // namespace
