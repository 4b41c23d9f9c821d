// What it costs the host to build a graph and to change it. Under "plan/", cudag's side runs on Host{}.
#include <malloc.h>

#include <numeric>
#include <thread>

#include "workload.hpp"

namespace bench {
namespace {

using namespace cudag;

/// From this size on, only cudag and raw per-node calls take part, since each entrant costs seconds.
constexpr std::size_t huge = 100'000;

/// The ways other than cudag's to build a graph and set its nodes.
std::vector<Entrant> rivals(const Workload& workload) {
  if (!workload.on_gpu()) return {};
  std::vector entrants{raw_entrant(RawForm::packed), raw_entrant(RawForm::listed)};
  if (workload.size < huge) entrants.insert(entrants.end(), peers().begin(), peers().end());
  return entrants;
}

/// The runners of one workload, which its benchmarks share.
struct Field {
  std::shared_ptr<Runner> runner(const Entrant& entrant) {
    std::shared_ptr<Runner>& found = runners[entrant.name];
    if (!found) found = entrant.start(workload, stream);
    return found;
  }

  Workload workload;
  Stream stream{workload.where};
  std::map<std::string, std::shared_ptr<Runner>> runners = {};
};

Field& field_of(const Workload& workload) {
  auto* field = std::any_cast<Field>(&kept());
  return field != nullptr && field->workload == workload ? *field : kept().emplace<Field>(Field{workload});
}

void change_nothing(Contest& contest, const Workload& workload) {
  contest.enter("cudag", [runner = cudag_entrant("cudag").start(workload)](Laps& laps) {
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
  Field& field = field_of(workload);
  const auto change = [count](Cells& cells) { cells.change(count); };
  std::vector<Entrant> entrants = rivals(workload);
  if (workload.on_gpu() && workload.size < huge) entrants.push_back(whole_entrant());
  std::vector<UpdateWay> others;
  for (const Entrant& entrant : entrants) {
    const std::shared_ptr<Runner> runner = field.runner(entrant);
    const auto steps = std::make_shared<Steps>(runner->shared_cells(), change);
    others.push_back({entrant.name, [=](std::size_t) { runner->set(steps->next()); },
                      [=] { runner->launch(); }, [=] { steps->check(); }});
  }
  Steps steps{std::make_shared<Cells>(workload, field.stream), change};
  const Description made = describe(steps.cells());
  const auto edit = [&, &values = steps.cells().values](std::size_t) {
    for (const std::size_t node : steps.next()) made.nodes[node].set_arg(1, values[node]);
  };
  contest.compare({.graph = made.graph,
                   .stream = field.stream,
                   .edit = edit,
                   .check = [&] { steps.check(); },
                   .others = others,
                   .patching = workload.size < huge});
}

void change_often(Contest& contest, const Workload& workload) {
  const Location where = workload.where;
  constexpr std::size_t updates = 1'000'000;
  constexpr std::size_t updates_per_launch = 1'000;
  Cells cells{workload};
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
  std::vector<Entrant> entrants = rivals(workload);
  entrants.insert(entrants.begin(), cudag_entrant("cudag"));
  if (workload.on_gpu() && workload.size < huge) {
    entrants.push_back(cudag_entrant("patching", {.device_patching = true}));
    entrants.push_back(raw_entrant(RawForm::edges_after));
  }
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

/// The values that all nodes of some cells have shared since the last check, one for each launch.
struct SharedValues {
  unsigned next(std::size_t step) { return unchecked.emplace_back(static_cast<unsigned>(step) + 2); }

  void check(Cells& cells) {
    for (const unsigned value : std::exchange(unchecked, {})) {
      std::ranges::fill(cells.values, value);
      cells.expect();
    }
    cells.check();
  }

  std::vector<unsigned> unchecked;
};

void change_param(Contest& contest, const Workload& workload) {
  Cells cells{workload};
  std::vector<UpdateWay> others;
  for (const Entrant& entrant :
       {raw_entrant(RawForm::packed), raw_entrant(RawForm::listed), indirect_entrant()}) {
    if (!workload.on_gpu()) break;
    const std::shared_ptr<Runner> runner = entrant.start(workload, cells.track.stream);
    const auto values = std::make_shared<SharedValues>();
    others.push_back({entrant.name, [=](std::size_t step) { runner->set_all(values->next(step)); },
                      [=] { runner->launch(); }, [=] { values->check(runner->cells()); }});
  }
  const Param shared{1U};
  SharedValues values;
  contest.compare({.graph = describe(cells, shared).graph,
                   .stream = cells.track.stream,
                   .edit = [&](std::size_t step) { shared.set(values.next(step)); },
                   .check = [&] { values.check(cells); },
                   .others = others,
                   .patching = true});
}

/// A contest in which each step describes the graph from nothing, one thing differing.
class Describing {
 public:
  /// At each step, a run of `together` nodes gets one new value.
  Describing(const Workload& workload, std::size_t together) : workload_{workload}, together_{together} {}

  /// The driver's way, with `cuGraphExecUpdate`.
  void enter_raw(std::string name, const std::function<RawGraph(const Cells&)>& graph_of) {
    const auto steps = new_steps();
    const auto exec = std::make_shared<RawExec>(instantiate(graph_of(steps->cells())));
    enter(
        std::move(name), steps, [=] { update_whole(*exec, graph_of(steps->cells())); },
        [=] { cu::GraphLaunch(exec->get(), steps->cells().track.raw); });
  }

  /// What an expert would do instead: set the nodes that differ.
  void enter_by_hand() {
    const std::size_t count = together_;
    const auto steps = new_steps();
    const std::shared_ptr<Runner> runner = raw_entrant(RawForm::packed).build(steps->shared_cells());
    const auto update = [=, nodes = std::vector<std::size_t>(count)](std::size_t) mutable {
      std::iota(nodes.begin(), nodes.end(), steps->next().front() / count * count);
      runner->set(nodes);
    };
    others_.push_back({"by_hand", update, [=] { runner->launch(); }, [=] { steps->check(); }});
  }

  /// The graph is dropped after the update, as the raw one is.
  void enter_cudag(std::string name, const std::function<GraphDef(const Cells&)>& graph_of) {
    const auto steps = new_steps();
    const auto exec = std::make_shared<GraphExec>(graph_of(steps->cells()).instantiate(workload_.where));
    enter(
        std::move(name), steps,
        [=] { require_route(exec->update(graph_of(steps->cells())), Route::patched); },
        [exec, this] { exec->launch(stream_); });
  }

  void run(Contest& contest) const { contest.compare({GraphDef{}, stream_, {}, {}, others_}); }

 private:
  [[nodiscard]] std::shared_ptr<Steps> new_steps() const {
    auto cells = std::make_shared<Cells>(workload_, stream_);
    for (std::size_t i = 0; i < workload_.size; ++i) cells->values[i] = cells->values[i - i % together_];
    return std::make_shared<Steps>(std::move(cells), [together = together_](Cells& own) {
      const std::size_t node = own.change(1).front();
      std::fill_n(&own.values[node - node % together], together, unsigned{own.values[node]});
    });
  }

  void enter(std::string name, const std::shared_ptr<Steps>& steps, const std::function<void()>& update,
             std::function<void()> launch) {
    const auto step = [=](std::size_t) {
      steps->next();
      update();
    };
    others_.push_back({std::move(name), step, std::move(launch), [=] { steps->check(); }});
  }

  Workload workload_;
  Stream stream_{workload_.where};
  std::size_t together_;
  std::vector<UpdateWay> others_;
};

void describe_again(Contest& contest, const Workload& workload) {
  Describing describing{workload, 1};
  describing.enter_cudag("cudag", [](const Cells& cells) { return describe(cells).graph; });
  for (const RawForm form : {RawForm::packed, RawForm::listed, RawForm::edges_after}) {
    if (!workload.on_gpu()) break;
    describing.enter_raw(raw_entrant(form).name,
                         [params = std::make_shared<RawMix>(form)](const Cells& cells) {
                           return describe_raw(cells, *params).graph;
                         });
  }
  if (workload.on_gpu()) describing.enter_by_hand();
  describing.run(contest);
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

void capture_again(Contest& contest, Workload workload) {
  workload.size += (task_kernels - workload.size % task_kernels) % task_kernels;
  Describing describing{workload, task_kernels};
  describing.enter_cudag("cudag", [](const Cells& cells) {
    const GraphDef graph;
    graph.capture([&](cudaStream_t stream) { queue_tasks(stream, cells); });
    return graph;
  });
  describing.enter_cudag("tasks", [](const Cells& cells) {
    const GraphDef graph;
    Node last;
    for (std::size_t i = 0; i < cells.values.size(); i += task_kernels) {
      const Node task = graph.stream_task(queue_task, cells.buffer(i), cells.values[i]);
      if (i > 0) last >> task;
      last = task;
    }
    return graph;
  });
  describing.enter_raw("raw", [capturing = Track{workload.where}](const Cells& cells) {
    CUgraph graph = nullptr;
    cu::StreamBeginCapture(capturing.raw, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    queue_tasks(capturing.raw, cells);
    cu::StreamEndCapture(capturing.raw, &graph);
    return RawGraph{graph};
  });
  describing.enter_by_hand();
  describing.run(contest);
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
  const bool moderate = workload.size <= options.sizes_up_to(huge - 1).back();
  add_one("update/" + tail + "/none", change_nothing);
  add_one("update/" + tail + "/one", changing(1));
  for (const std::size_t share : options.shares) {
    if (share < 100 && (!moderate || !workload.on_gpu())) continue;
    add_one("update/" + tail + '/' + std::to_string(share) + '%',
            changing(std::max<std::size_t>(1, workload.size * share / 100)));
  }
  add_one("build/" + tail, build);
  if (!moderate) return;
  add_one("describe/nodes/" + tail, describe_again);
  add_one("param/step/" + tail, change_param);
}

const Suite suite{[](const Options& options) {
  for (const std::string& shape : options.shapes) {
    for (const std::size_t size : options.sizes) {
      const std::string tail = shape + '/' + std::to_string(size);
      add_sized("", tail, {Device{0}, size, width_of(shape)}, options);
      if (shape == options.shapes.front()) add_sized("plan/", tail, {Host{}, size, width_of(shape)}, options);
    }
  }
  const std::size_t size = options.smallest();
  const std::string tail = std::to_string(size);
  add("describe/capture/" + tail, Needs::gpu,
      [=](Contest& contest) { capture_again(contest, {Device{0}, size}); });
  if (options.quick) return;
  add("memory/growth/" + tail, Needs::gpu,
      [=](Contest& contest) { change_often(contest, {Device{0}, size}); });
  add("plan/growth/" + tail, Needs::cpu, [=](Contest& contest) { change_often(contest, {Host{}, size}); });
}};

}  // namespace
}  // namespace bench
