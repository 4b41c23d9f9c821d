// Changes of shape, and how the model scales.
#include <malloc.h>

#include <numeric>
#include <random>

#include "workload.hpp"

namespace bench {
namespace {

using namespace cudag;

enum class Removal : unsigned char { bypass, destroy };

/// Takes nodes out of a chain, one at each step: from the middle to bypass, from the end to destroy.
/// `Chain` starts anew after a tenth of them, so that the graph keeps about its size.
template <class Chain>
void enter_remover(Contest& contest, std::string name, const Workload& workload, Removal removal) {
  contest.enter(
      std::move(name), [=, chain = std::shared_ptr<Chain>{}, removed = std::size_t{0}](Laps& laps) mutable {
        if (!chain || removed == workload.size / 10) {
          chain = std::make_shared<Chain>(workload);
          removed = 0;
          Laps unused;
          chain->cells.run(unused, [&] { chain->launch(); });
        }
        const std::size_t node =
            removal == Removal::bypass ? workload.size / 4 + 2 * removed : workload.size - 1 - removed;
        ++removed;
        chain->cells.values[node] = 0;
        chain->remove(laps, node, removal);
        chain->cells.run(laps, [&] { chain->launch(); });
      });
}

template <std::size_t CacheSize>
struct CudagChain {
  explicit CudagChain(const Workload& workload)
      : cells{workload},
        made{describe(cells)},
        exec{made.graph.instantiate(workload.where, {.cache_size = CacheSize})} {}

  void remove(Laps& laps, std::size_t node, Removal removal) {
    laps.time("host", [&] {
      removal == Removal::bypass ? made.nodes[node].bypass() : made.nodes[node].destroy();
      require_route(exec.update(made.graph), Route::patched);
    });
  }
  void launch() { exec.launch(cells.track.stream); }

  Cells cells;
  Description made;
  GraphExec exec;
};

struct RawChain {
  explicit RawChain(const Workload& workload)
      : cells{workload}, made{describe_raw(cells, params)}, exec{instantiate(made.graph)} {}

  void remove(Laps& laps, std::size_t node, Removal removal) {
    const RawExec old = std::move(exec);
    laps.time("host", [&] {
      cu::GraphDestroyNode(made.nodes[node]);
      if (removal == Removal::bypass) {
        cu::GraphAddDependencies(made.graph.get(), &made.nodes[node - 1], &made.nodes[node + 1], nullptr, 1);
      }
      exec = instantiate(made.graph);
    });
  }
  void launch() const { cu::GraphLaunch(exec.get(), cells.track.raw); }

  Cells cells;
  RawMix params{RawForm::packed};
  RawDescription made;
  RawExec exec;
};

struct DisablingChain : RawChain {
  using RawChain::RawChain;

  void remove(Laps& laps, std::size_t node, Removal) {
    laps.time("host", [&] { cu::GraphNodeSetEnabled(exec.get(), made.nodes[node], 0); });
  }
};

void remove_nodes(Contest& contest, const Workload& workload, Removal removal) {
  enter_remover<CudagChain<ExecOptions{}.cache_size>>(contest, "cudag", workload, removal);
  enter_remover<CudagChain<0>>(contest, "no_cache", workload, removal);
  if (workload.on_gpu()) {
    enter_remover<RawChain>(contest, "raw", workload, removal);
    enter_remover<DisablingChain>(contest, "disable", workload, removal);
  }
  contest.run();
}

// The shapes have the same number of nodes, so that the cache cannot tell them apart by that.
void alternate_shapes(Contest& contest, const Workload& workload) {
  const Stream stream{workload.where};
  struct Shape {
    std::unique_ptr<Cells> cells;
    GraphDef graph;
    GraphExec exec;
    RawGraph raw_graph;
    RawExec raw_exec;
    std::size_t unchecked = 0;
  };
  std::vector<Shape> shapes;
  for (const std::size_t width : {1U, 2U, 8U}) {
    auto cells = std::make_unique<Cells>(Workload{workload.where, workload.size, width}, stream);
    const GraphDef graph = describe(*cells).graph;
    Shape& shape =
        shapes.emplace_back(Shape{std::move(cells), graph, graph.instantiate(workload.where), {}, {}});
    if (!workload.on_gpu()) continue;
    RawMix params{RawForm::packed};
    shape.raw_graph = describe_raw(*shape.cells, params).graph;
    shape.raw_exec = instantiate(shape.raw_graph);
  }
  Shape* now = nullptr;
  std::vector<RawExec> fresh;  // Destroying them is not timed.
  const auto pick = [&](std::size_t step) { ++(now = &shapes[step % shapes.size()])->unchecked; };
  const auto check = [&] {
    fresh.clear();
    for (Shape& shape : shapes) {
      shape.cells->expect(std::exchange(shape.unchecked, 0));
      shape.cells->check();
    }
  };
  std::vector<UpdateWay> others{{"each", pick, [&] { now->exec.launch(now->graph, stream); }, check}};
  if (workload.on_gpu()) {
    cudaStream_t raw = stream.native_handle();
    const auto instantiate_again = [&](std::size_t step) {
      pick(step);
      fresh.push_back(instantiate(now->raw_graph));
    };
    others.push_back({"kept", pick, [&, raw] { cu::GraphLaunch(now->raw_exec.get(), raw); }, check});
    others.push_back(
        {"raw", instantiate_again, [&, raw] { cu::GraphLaunch(fresh.back().get(), raw); }, check});
  }
  GraphDef graph;
  const auto edit = [&](std::size_t step) {
    pick(step);
    graph = now->graph;
  };
  contest.compare({.graph = graph,
                   .stream = stream,
                   .edit = edit,
                   .check = check,
                   .others = others,
                   .route = Route::cached,
                   .warmups = 3});
}

// One chain runs through the top graph, a branch, a child in that, and a branch in the child.
void change_at_depth(Contest& contest, Workload workload) {
  constexpr std::size_t levels = 4;
  const std::size_t level_size = workload.size / levels;
  workload.size = level_size * levels;
  Cells cells{workload};
  const GraphDef graph;
  std::vector<KernelNode> nodes;
  GraphDef body = graph;
  for (std::size_t level = 0; level < levels; ++level) {
    for (std::size_t i = 0; i < level_size; ++i) {
      nodes.push_back(body.launch({}, mix, cells.buffer(0), cells.values[nodes.size()]));
      if (i > 0) nodes[nodes.size() - 2] >> nodes.back();
    }
    if (level == 1) {
      const ChildNode child = body.embed(GraphDef{});
      nodes.back() >> child;
      body = child.body();
    } else if (level + 1 < levels) {
      const IfNode branch = body.if_then(body.condition(1));
      nodes.back() >> branch;
      body = branch.then_body();
    }
  }
  GraphExec exec = graph.instantiate(workload.where);
  const auto changing_from = [&](std::size_t first) {
    return [&, first, turn = std::size_t{0}](Laps& laps) mutable {
      const std::size_t node = first + turn++ % level_size;
      const unsigned value = ++cells.values[node];
      laps.time("host", [&] {
        nodes[node].set_arg(1, value);
        require_route(exec.update(graph), Route::patched);
      });
      cells.run(laps, [&] { exec.launch(cells.track.stream); });
    };
  };
  contest.enter("deep", changing_from(workload.size - level_size));
  contest.enter("top", changing_from(0));
  contest.run();
}

/// Edges between numbered nodes, in the order of their insertion.
using Wiring = std::vector<std::pair<std::size_t, std::size_t>>;

Wiring forward_chain(std::size_t edges) {
  Wiring wiring;
  for (std::size_t i = 0; i < edges; ++i) wiring.emplace_back(i, i + 1);
  return wiring;
}

Wiring against_creation(std::size_t edges) {
  Wiring wiring = forward_chain(edges);
  for (auto& [from, to] : wiring) std::swap(from, to);
  return wiring;
}

Wiring last_edge_first(std::size_t edges) {
  Wiring wiring = against_creation(edges);
  std::ranges::reverse(wiring);
  return wiring;
}

Wiring shuffled_chain(std::size_t edges) {
  std::mt19937 random{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp): each run does the same work.
  std::vector<std::size_t> order(edges + 1);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, random);
  Wiring wiring;
  for (std::size_t i = 0; i < edges; ++i) wiring.emplace_back(order[i], order[i + 1]);
  std::ranges::shuffle(wiring, random);
  return wiring;
}

Wiring hub(std::size_t edges) {
  // Half of the edges lead into the hub, and half out of it.
  Wiring wiring;
  for (std::size_t i = 1; i <= edges; ++i)
    wiring.push_back(i % 2 == 0 ? std::pair{0UL, i} : std::pair{i, 0UL});
  return wiring;
}

/// Builds, wires and destroys a graph, twice. The allocator keeps a small graph's pages for the next
/// one and returns a large graph's, so only the first time, from a trimmed heap, is alike for both.
void wire(Laps& laps, const Wiring& wiring, const Buffer<unsigned>& cell) {
  const auto once = [&] {
    const GraphDef graph;
    std::vector<Node> nodes;
    nodes.reserve(wiring.size() + 1);
    for (std::size_t i = 0; i <= wiring.size(); ++i) nodes.push_back(graph.launch({}, mix, cell, 1U));
    std::size_t added = 0;
    for (const auto& [from, to] : wiring) added += nodes[from].succ().insert(nodes[to]) ? 1 : 0;
    require(added == wiring.size() && graph.size() == nodes.size(), "every node and edge is added");
  };
  malloc_trim(0);
  laps.time("host", once);
  if (wiring.size() < 1'000'000) laps.time("again", once);
}

void add_scaling(const std::string& name, Wiring (*wiring_of)(std::size_t), std::size_t edges) {
  add("model/scale/" + name + '/' + std::to_string(edges), Needs::cpu, [=](Contest& contest) {
    const Buffer<unsigned> cell{Host{}, 1};
    contest.enter("large", [&, wiring = wiring_of(edges)](Laps& laps) { wire(laps, wiring, cell); });
    contest.enter("small", [&, wiring = wiring_of(edges / 10)](Laps& laps) { wire(laps, wiring, cell); });
    contest.run();
  });
}

void weigh_nodes(Contest& contest, std::size_t size) {
  const Buffer<unsigned> cell{Host{}, 1};
  const double before = heap_bytes();
  const GraphDef graph;
  Node last = graph.launch({}, mix, cell, 1U);
  for (std::size_t i = 1; i < size; ++i) {
    const Node node = graph.launch({}, mix, cell, 1U);
    last >> node;
    last = node;
  }
  contest.note("bytes", (heap_bytes() - before) / static_cast<double>(graph.size()));
}

void add_edits(const std::string& prefix, const Workload& workload) {
  const Needs needs = workload.on_gpu() ? Needs::gpu : Needs::cpu;
  const std::string size = std::to_string(workload.size);
  add(prefix + "edit/bypass/" + size, needs,
      [=](Contest& contest) { remove_nodes(contest, workload, Removal::bypass); });
  add(prefix + "edit/destroy/" + size, needs,
      [=](Contest& contest) { remove_nodes(contest, workload, Removal::destroy); });
  add(prefix + "edit/shapes/" + size, needs, [=](Contest& contest) { alternate_shapes(contest, workload); });
}

const Suite suite{[](const Options& options) {
  const Workload on_gpu{Device{0}, options.smallest()};
  add_edits("", on_gpu);
  add_edits("plan/", {Host{}, on_gpu.size});
  add("edit/depth/" + std::to_string(on_gpu.size), Needs::gpu,
      [=](Contest& contest) { change_at_depth(contest, on_gpu); });

  for (const std::size_t size : options.sizes) add_scaling("chain", forward_chain, 10 * size);
  add_scaling("against_creation", against_creation, options.largest());
  add_scaling("last_edge_first", last_edge_first, options.largest());
  add_scaling("shuffled", shuffled_chain, options.largest());
  add_scaling("hub", hub, options.largest());
  for (const std::size_t size : options.sizes) {
    add("model/memory/" + std::to_string(size), Needs::cpu,
        [=](Contest& contest) { weigh_nodes(contest, size); });
  }
}};

}  // namespace
}  // namespace bench
