// What it costs the host to build a graph and to change it. Under "plan/", cudag's side runs on Host{}.
#include <malloc.h>

#include <thread>

#include "workload.hpp"

namespace bench {
namespace {

using namespace cudag;

/// From this size on, only cudag and raw per-node calls take part, since each entrant costs seconds.
constexpr std::size_t huge = 100'000;

std::vector<Entrant> with_raw(const Workload& workload, std::vector<Entrant> entrants) {
  if (workload.on_gpu())
    entrants.insert(entrants.end(), {raw_entrant(RawForm::packed), raw_entrant(RawForm::listed)});
  return entrants;
}

std::vector<Entrant> builders(const Workload& workload) {
  std::vector<Entrant> entrants = with_raw(workload, {cudag_entrant("cudag")});
  if (workload.on_gpu() && workload.size < huge) {
    entrants.push_back(cudag_entrant("patching", {.device_patching = true}));
    entrants.insert(entrants.end(), peers().begin(), peers().end());
  }
  return entrants;
}

/// The runners of one workload, which its benchmarks share.
struct Field {
  Workload workload;
  std::map<std::string, std::shared_ptr<Runner>> runners;
};

std::shared_ptr<Runner> runner_for(const Entrant& entrant, const Workload& workload) {
  auto* field = std::any_cast<Field>(&kept());
  if (field == nullptr || field->workload != workload) field = &kept().emplace<Field>(Field{workload, {}});
  std::shared_ptr<Runner>& runner = field->runners[entrant.name];
  if (!runner) runner = entrant.start(workload);
  return runner;
}

void change_nothing(Contest& contest, const Workload& workload) {
  contest.enter("cudag", [runner = runner_for(cudag_entrant("cudag"), workload)](Laps& laps) {
    // One call is too short for the clock, so the first is also counted in a mean of many.
    constexpr std::size_t calls = 100;
    const auto all_calls = [&] {
      for (std::size_t i = 0; i < calls; ++i) runner->set({});
    };
    laps.time("host", all_calls, calls);
    runner->run(laps);
    laps.time("first", [&] { runner->set({}); });
    Laps unused;
    runner->run(unused);
  });
  contest.run();
}

void change_some(Contest& contest, const Workload& workload, std::size_t count) {
  std::vector<Entrant> entrants = builders(workload);
  if (workload.on_gpu() && workload.size < huge) entrants.push_back(whole_entrant());
  for (const Entrant& entrant : entrants) {
    contest.enter(entrant.name, [count, runner = runner_for(entrant, workload)](Laps& laps) {
      const std::span<const std::size_t> nodes = runner->cells().change(count);
      laps.time("host", [&] { runner->set(nodes); });
      runner->run(laps);
    });
  }
  contest.run();
}

void change_often(Contest& contest, Location where) {
  constexpr std::size_t updates = 1'000'000;
  constexpr std::size_t updates_per_launch = 1'000;
  Cells cells{{where, 100}};
  const Description made = describe(cells);
  GraphExec exec = made.graph.instantiate(where);
  const Buffer<unsigned> other{where, 1};
  const auto heap_after = [&](std::size_t count) {
    for (std::size_t i = 1; i <= count; ++i) {
      // Every other update brings in a buffer, which the next one lets go.
      const std::size_t node = i / 2 % made.nodes.size();
      if (i % 2 == 1) {
        made.nodes[(i + 1) / 2 % made.nodes.size()].set_arg(0, other);
      } else {
        made.nodes[node].set_arg(0, cells.buffer(node));
        made.nodes[node].set_arg(1, ++cells.values[node]);
      }
      require_route(exec.update(made.graph), Route::patched);
      if (i % updates_per_launch != 0) continue;
      exec.launch(cells.track.stream);
      cells.expect();
      cells.check();
    }
    std::this_thread::sleep_for(std::chrono::milliseconds{50});  // For the release thread.
    return heap_bytes();
  };
  const double before = heap_after(updates / 10);
  contest.note("bytes", heap_after(updates) - before);
}

void build(Contest& contest, const Workload& workload) {
  std::vector<Entrant> entrants = builders(workload);
  if (workload.on_gpu() && workload.size < huge) entrants.push_back(raw_entrant(RawForm::edges_after));
  for (const Entrant& entrant : entrants) {
    contest.enter(entrant.name, [entrant, cells = std::make_shared<Cells>(workload)](Laps& laps) {
      std::unique_ptr<Runner> runner;
      malloc_trim(0);  // Or the time would depend on which pages the last contender left behind.
      laps.time("host", [&] { runner = entrant.build(cells); });
      runner->run(laps);
    });
  }
  contest.run();
}

std::vector<Entrant> param_entrants(const Workload& workload) {
  std::vector<Entrant> entrants{cudag_entrant("cudag", {}, Values::shared)};
  if (workload.on_gpu()) {
    entrants.push_back(cudag_entrant("patching", {.device_patching = true}, Values::shared));
    entrants.push_back(indirect_entrant());
  }
  return with_raw(workload, std::move(entrants));
}

void change_param(Contest& contest, const Workload& workload) {
  for (const Entrant& entrant : param_entrants(workload)) {
    contest.enter(entrant.name, [runner = entrant.start(workload), value = 1U](Laps& laps) mutable {
      std::ranges::fill(runner->cells().values, ++value);
      laps.time("host", [&] { runner->set_all(value); });
      runner->run(laps);
    });
  }
  contest.run();
}

void queue_param_steps(Contest& contest, const Workload& workload) {
  for (const Entrant& entrant : param_entrants(workload)) {
    contest.enter(entrant.name, [runner = entrant.start(workload), value = 1U](Laps& laps) mutable {
      constexpr unsigned steps = 16;
      Cells& cells = runner->cells();
      const auto all_steps = [&] {
        for (unsigned step = 1; step <= steps; ++step) {
          runner->set_all(value + step);
          runner->launch();
        }
        cells.track.stream.sync();
      };
      laps.time("step", all_steps, steps);
      for (unsigned step = 1; step <= steps; ++step) {
        std::ranges::fill(cells.values, ++value);
        cells.expect();
      }
      cells.check();
    });
  }
  contest.run();
}

/// Enters cudag with a step that describes the graph from nothing, one thing differing.
void enter_describer(Contest& contest, std::string name, const Workload& workload,
                     const std::function<void(Cells&)>& change,
                     const std::function<GraphDef(const Cells&)>& graph_of) {
  const auto cells = std::make_shared<Cells>(workload);
  change(*cells);
  const auto exec = std::make_shared<GraphExec>(graph_of(*cells).instantiate(workload.where));
  contest.enter(std::move(name), [=](Laps& laps) {
    change(*cells);
    laps.time("host", [&] { require_route(exec->update(graph_of(*cells)), Route::patched); });
    cells->run(laps, [&] { exec->launch(cells->track.stream); });
  });
}

/// The same for the driver, with `cuGraphExecUpdate`.
void enter_raw_describer(Contest& contest, std::string name, const Workload& workload,
                         const std::function<void(Cells&)>& change,
                         const std::function<RawGraph(const Cells&)>& graph_of) {
  const auto cells = std::make_shared<Cells>(workload);
  const auto exec = std::make_shared<RawExec>(instantiate(graph_of(*cells)));
  contest.enter(std::move(name), [=](Laps& laps) {
    change(*cells);
    laps.time("host", [&] { update_whole(*exec, graph_of(*cells)); });
    cells->run(laps, [&] { cu::GraphLaunch(exec->get(), cells->track.raw); });
  });
}

void describe_again(Contest& contest, const Workload& workload) {
  const auto change = [](Cells& cells) { cells.change(1); };
  enter_describer(contest, "cudag", workload, change,
                  [](const Cells& cells) { return describe(cells).graph; });
  for (const RawForm form : {RawForm::packed, RawForm::listed, RawForm::edges_after}) {
    if (!workload.on_gpu()) break;
    enter_raw_describer(contest, raw_entrant(form).name, workload, change,
                        [params = std::make_shared<RawMix>(form)](const Cells& cells) {
                          return describe_raw(cells, *params).graph;
                        });
  }
  contest.run();
}

constexpr std::size_t task_kernels = 10;

/// Stands for a library call. All contenders capture the same code.
void queue_task(cudaStream_t stream, unsigned* cell, unsigned value) {
  static RawMix params{RawForm::packed};
  const CUDA_KERNEL_NODE_PARAMS* launch = params.with(cell, value);
  for (std::size_t i = 0; i < task_kernels; ++i) {
    cu::LaunchKernel(launch->func, 1, 1, 1, 1, 1, 1, 0, stream, nullptr, launch->extra);
  }
}

void queue_tasks(cudaStream_t stream, const Cells& cells) {
  for (std::size_t i = 0; i < cells.values.size(); i += task_kernels) {
    queue_task(stream, cells.address(i), cells.values[i]);
  }
}

void change_task(Cells& cells) {
  const std::size_t node = cells.change(1).front();
  cells.values[node - node % task_kernels] = cells.values[node];
  for (std::size_t i = 0; i < cells.values.size(); ++i) cells.values[i] = cells.values[i - i % task_kernels];
}

void capture_again(Contest& contest, const Workload& workload) {
  enter_describer(contest, "cudag", workload, change_task, [](const Cells& cells) {
    const GraphDef graph;
    graph.capture([&](cudaStream_t stream) { queue_tasks(stream, cells); });
    return graph;
  });
  enter_describer(contest, "tasks", workload, change_task, [](const Cells& cells) {
    const GraphDef graph;
    Node last;
    for (std::size_t i = 0; i < cells.values.size(); i += task_kernels) {
      const Node task = graph.stream_task(queue_task, cells.buffer(i), cells.values[i]);
      if (i > 0) last >> task;
      last = task;
    }
    return graph;
  });
  enter_raw_describer(contest, "raw", workload, change_task, [](const Cells& cells) {
    CUgraph graph = nullptr;
    cu::StreamBeginCapture(cells.track.raw, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    queue_tasks(cells.track.raw, cells);
    cu::StreamEndCapture(cells.track.raw, &graph);
    return RawGraph{graph};
  });
  contest.run();
}

void add_sized(const std::string& prefix, const std::string& tail, const Workload& workload,
               const Options& options) {
  const auto add_one = [&](const std::string& name, const auto& body) {
    add(prefix + name, workload.on_gpu() ? Needs::gpu : Needs::cpu,
        [=](Contest& contest) { body(contest, workload); });
  };
  const auto changing = [](std::size_t count) {
    return [=](Contest& contest, const Workload& graph) { change_some(contest, graph, count); };
  };
  add_one("update/" + tail + "/none", change_nothing);
  add_one("update/" + tail + "/one", changing(1));
  for (const std::size_t share : options.shares) {
    if (share < 100 && (workload.size >= huge || !workload.on_gpu())) continue;
    add_one("update/" + tail + '/' + std::to_string(share) + '%',
            changing(std::max<std::size_t>(1, workload.size * share / 100)));
  }
  add_one("build/" + tail, build);
  if (workload.size >= huge) return;
  add_one("describe/nodes/" + tail, describe_again);
  add_one("param/step/" + tail, change_param);
  if (workload.on_gpu()) add_one("param/queued/" + tail, queue_param_steps);
}

const Suite suite{[](const Options& options) {
  for (const std::string& shape : options.shapes) {
    for (const std::size_t size : options.sizes) {
      const std::string tail = shape + '/' + std::to_string(size);
      add_sized("", tail, {Device{0}, size, width_of(shape)}, options);
      if (shape == options.shapes.front()) add_sized("plan/", tail, {Host{}, size, width_of(shape)}, options);
    }
  }
  add("describe/capture/1000", Needs::gpu,
      [](Contest& contest) { capture_again(contest, {Device{0}, 1'000}); });
  if (options.quick) return;
  add("memory/growth", Needs::gpu, [](Contest& contest) { change_often(contest, Device{0}); });
  add("plan/growth", Needs::cpu, [](Contest& contest) { change_often(contest, Host{}); });
}};

}  // namespace
}  // namespace bench
