// The workload with Taskflow, which is built only with the `taskflow` option.
#include <benchmark/benchmark.h>

#include <taskflow/cuda/cudaflow.hpp>

#include "workload.hpp"

namespace bench {
namespace {

class TaskflowRunner final : public Runner {
 public:
  explicit TaskflowRunner(std::shared_ptr<Cells> cells) : Runner{std::move(cells)}, exec_{build()} {}

  void set(std::span<const std::size_t> nodes) override {
    for (const std::size_t node : nodes) {
      exec_.kernel(tasks_[node], 1, 1, 0, mix, cells().address(node), cells().values[node]);
    }
  }

  void launch() override {
    require(cudaGraphLaunch(exec_.get(), cells().track.raw) == cudaSuccess, "Taskflow's graph launches");
  }

 private:
  const tf::cudaGraph& build() {
    tasks_.reserve(cells().workload.size);
    for (std::size_t i = 0; i < cells().workload.size; ++i) {
      tasks_.push_back(graph_.kernel(1, 1, 0, mix, cells().address(i), cells().values[i]));
      cells().workload.for_parents(i, [&](std::size_t parent) { tasks_[parent].precede(tasks_[i]); });
    }
    return graph_;
  }

  tf::cudaGraph graph_;
  std::vector<tf::cudaTask> tasks_;
  tf::cudaGraphExec exec_;
};

const Suite suite{[](const Options&) {
  benchmark::AddCustomContext("taskflow", std::string{"Taskflow "} + tf::version());
  peers().push_back({"taskflow", [](std::shared_ptr<Cells> cells) {
                       return std::make_unique<TaskflowRunner>(std::move(cells));
                     }});
}};

}  // namespace
}  // namespace bench
