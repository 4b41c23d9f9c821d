// `hazards` and `order_by_data`, against instantiating the same graph and against a tenth of the nodes.
// Then what the check of an update adds to an edit.

#include <malloc.h>

#include <atomic>
#include <cudag/cudag.hpp>
#include <memory>
#include <thread>
#include <vector>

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
    GraphExec exec{Device{0}, {.refuse_hazards = false}};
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

struct Add {
  __host__ __device__ void operator()(std::size_t /*i*/, int* cell, int amount) const { *cell += amount; }
};

/// Chains of kernels on a cell each, and two more kernels that share the buffer that is swapped.
class Lanes {
 public:
  Lanes(std::size_t width, std::size_t size, bool refuse_hazards)
      : cells_{Host{}, width + 2},
        exec_{Host{}, {.refuse_hazards = refuse_hazards, .reshaping = Reshaping::expected}} {
    for (std::size_t i = 0; i < size; ++i) {
      nodes_.push_back(graph_.for_each(1, Add{}, cells_.slice(i % width, 1), 1));
      if (i >= width) nodes_[i - width] >> nodes_[i];
    }
    const auto spare = cells_.slice(width, 1);
    swapped_ = graph_.for_each(1, Add{}, spare, 1);
    nodes_.back() >> graph_.for_each(1, Add{}, spare, 1) >> swapped_;
    exec_.update(graph_);
  }

  void set_number() {
    nodes_[0].set_arg(1, ++steps_);
    exec_.update(graph_);
  }

  void swap_buffer() {
    swapped_.set_arg(0, cells_.slice(cells_.size() - 1 - ++steps_ % 2, 1));
    exec_.update(graph_);
  }

  void insert_and_remove() {
    const Node next = nodes_[0].succ().front();
    const Node added = graph_.for_each(1, Add{}, cells_.slice(0, 1), 1);
    nodes_[0].succ() = {added};
    added >> next;
    exec_.update(graph_);
    added.bypass();
    exec_.update(graph_);
  }

 private:
  Buffer<int> cells_;
  GraphDef graph_;
  std::vector<KernelNode> nodes_;
  KernelNode swapped_;
  GraphExec exec_;
  int steps_ = 0;
};

void against_unchecked(Contest& contest, std::size_t width, std::size_t size) {
  const auto enter = [&](const std::string& name, void (Lanes::*edit)()) {
    for (const bool checked : {true, false}) {
      const auto lanes = std::make_shared<Lanes>(width, size, checked);
      contest.enter(checked ? name : "unchecked_" + name, [lanes, edit](Laps& laps) {
        constexpr std::size_t edits = 32;
        const auto work = [&] {
          for (std::size_t i = 0; i < edits; ++i) ((*lanes).*edit)();
        };
        laps.time("host", work, edits);
      });
    }
  };
  enter("number", &Lanes::set_number);
  enter("swap", &Lanes::swap_buffer);
  enter("insert", &Lanes::insert_and_remove);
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
  for (const std::size_t width : {1, 8}) {
    for (const std::size_t size : options.sizes_up_to(10'000)) {
      bench::add("hazard/edit/width" + std::to_string(width) + '/' + std::to_string(size), bench::Needs::cpu,
                 [=](Contest& contest) { against_unchecked(contest, width, size); });
    }
  }
}

const bench::Suite suite{add_benchmarks};

}  // namespace
