#include <malloc.h>

#include <numeric>
#include <thread>

#include "workload.hpp"

namespace bench {
namespace {

using namespace cudag;

struct Mix {
  __host__ __device__ void operator()(std::size_t, unsigned* cell, unsigned value) const {
    *cell = mixed(*cell, value);
  }
};

double microseconds(Milliseconds time) { return time.count() * 1e3; }

template <class ValueOf>
Description describe_with(const Cells& cells, ValueOf value_of) {
  const Workload& workload = cells.workload;
  const bool on_gpu = workload.on_gpu();
  Description made;
  made.nodes.reserve(workload.size);
  for (std::size_t i = 0; i < workload.size; ++i) {
    made.nodes.push_back(on_gpu ? made.graph.launch({}, mix, cells.buffer(i), value_of(i))
                                : made.graph.for_each(1, Mix{}, cells.buffer(i), value_of(i)));
    workload.for_parents(i, [&](std::size_t parent) { made.nodes[parent] >> made.nodes[i]; });
  }
  return made;
}

/// Waits, when it goes, until cudag's release thread has dropped the token. The next contender would
/// otherwise share the driver with that thread.
class ReleaseWatch {
 public:
  ReleaseWatch() = default;
  ReleaseWatch(const ReleaseWatch&) = delete;
  ReleaseWatch& operator=(const ReleaseWatch&) = delete;
  ~ReleaseWatch() {
    const auto deadline = Laps::Clock::now() + std::chrono::seconds{2};
    while (!token_.expired() && Laps::Clock::now() < deadline) std::this_thread::yield();
  }

  std::shared_ptr<int> token() {
    auto token = std::make_shared<int>();
    token_ = token;
    return token;
  }

 private:
  std::weak_ptr<int> token_;
};

class CudagRunner final : public Runner {
 public:
  CudagRunner(std::shared_ptr<Cells> cells, const ExecOptions& options)
      : Runner{std::move(cells)},
        description_{describe(this->cells())},
        exec_{this->cells().workload.where, options} {
    description_.nodes.front().keep_alive(watch_.token());
    exec_.update(description_.graph);
  }

  void set(std::span<const std::size_t> nodes) override {
    const std::vector<unsigned>& values = cells().values;
    for (const std::size_t node : nodes) description_.nodes[node].set_arg(1, values[node]);
    update(nodes.size());
  }

  void launch() override { exec_.launch(cells().track.stream); }

 private:
  void update(std::size_t changes) {
    const UpdateReport report = exec_.update(description_.graph);
    require_route(report, changes == 0 ? Route::unchanged : Route::patched);
    require(report.nodes_changed == changes, "the update counts the nodes that changed");
    require(changes > 0 || report.driver_calls == 0, "no change makes no driver call");
  }

  ReleaseWatch watch_;
  Description description_;
  GraphExec exec_;
};

class RawRunner : public Runner {
 public:
  RawRunner(std::shared_ptr<Cells> cells, RawForm form)
      : Runner{std::move(cells)},
        params_{form},
        description_{describe_raw(this->cells(), params_)},
        exec_{instantiate(description_.graph)} {}

  void set(std::span<const std::size_t> nodes) override {
    for (const std::size_t node : nodes) {
      cu::GraphExecKernelNodeSetParams(exec_.get(), description_.nodes[node], params_.of(cells(), node));
    }
  }

  void launch() override { cu::GraphLaunch(exec_.get(), cells().track.raw); }

 protected:
  RawMix params_;
  RawDescription description_;
  RawExec exec_;
};

class WholeRunner final : public RawRunner {
 public:
  using RawRunner::RawRunner;

  void set(std::span<const std::size_t> nodes) override {
    for (const std::size_t node : nodes) {
      cu::GraphKernelNodeSetParams(description_.nodes[node], params_.of(cells(), node));
    }
    update_whole(exec_, description_.graph);
  }
};

__global__ void mix_indirect(unsigned* cell, const unsigned* value) { Mix{}(0, cell, *value); }

class IndirectRunner final : public Runner {
 public:
  explicit IndirectRunner(std::shared_ptr<Cells> given)
      : Runner{std::move(given)}, value_{cells().workload.where, std::vector{1U}} {
    std::ranges::fill(cells().values, 1U);
    unsigned* cell = nullptr;
    unsigned* value = value_.data();
    std::array<void*, 2> arguments{&cell, &value};
    CUDA_KERNEL_NODE_PARAMS params = raw_launch(mix_indirect);
    params.kernelParams = arguments.data();
    const RawGraph graph = empty_raw_graph();
    std::vector<CUgraphNode> nodes(cells().workload.size);
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      std::vector<CUgraphNode> parents;
      cells().workload.for_parents(i, [&](std::size_t parent) { parents.push_back(nodes[parent]); });
      cell = cells().address(i);
      cu::GraphAddKernelNode(&nodes[i], graph.get(), parents.data(), parents.size(), &params);
    }
    exec_ = instantiate(graph);
  }

  void set(std::span<const std::size_t>) override { unmet("all nodes change together"); }
  void set_all(unsigned value) override {
    cu::MemsetD32Async(reinterpret_cast<CUdeviceptr>(value_.data()), value, 1, cells().track.raw);
  }
  void launch() override { cu::GraphLaunch(exec_.get(), cells().track.raw); }

 private:
  Buffer<unsigned> value_;
  RawExec exec_;
};

}  // namespace

__global__ void mix(unsigned* cell, unsigned value) { Mix{}(0, cell, value); }

std::size_t width_of(const std::string& shape) {
  if (shape == "chain") return 1;
  if (shape == "layers") return 8;
  throw std::invalid_argument{"the shapes are chain and layers, not \"" + shape + '"'};
}

Track::Track(const Stream& shared)
    : stream{shared}, raw{shared.location().is_host() ? nullptr : shared.native_handle()} {}

void Track::time(Laps& laps, const std::function<void()>& launch) const {
  stream.record(start_);
  laps.time("launch", launch);
  stream.record(stop_);
  laps.record("device", microseconds(stop_.elapsed_since(start_)));
}

std::size_t Track::time_queued(Laps& laps, const std::function<void()>& launch, std::size_t units) const {
  constexpr std::size_t timed = 2;
  launch();
  stream.record(start_);
  for (std::size_t i = 0; i < timed; ++i) launch();
  stream.record(stop_);
  laps.record("device", microseconds(stop_.elapsed_since(start_)) / static_cast<double>(timed * units));
  return timed + 1;
}

Cells::Cells(const Workload& shape, const Stream& stream)
    : workload{shape}, track{stream}, values(shape.size), expected_(shape.width) {
  memory_ = Buffer<unsigned>{shape.where, expected_};
  for (std::size_t lane = 0; lane < shape.width; ++lane) lanes_.push_back(memory_.slice(lane, 1));
  for (unsigned& value : values) value = ++last_value_;
}

std::span<const std::size_t> Cells::change(std::size_t count) {
  constexpr std::size_t prime = 7919;
  const std::size_t first = ++changes_ * prime % (workload.size / count);
  changed_.clear();
  for (std::size_t i = 0; i < count; ++i) {
    changed_.push_back(first + i * workload.size / count);
    values[changed_.back()] = ++last_value_;
  }
  return changed_;
}

void Cells::expect(std::size_t launches) {
  for (std::size_t launch = 0; launch < launches; ++launch) {
    for (std::size_t node = 0; node < values.size(); ++node) {
      if (values[node] != 0) Mix{}(0, &expected_[workload.lane(node)], values[node]);
    }
  }
}

void Cells::check() const {
  require(memory_.to_vector(track.stream) == expected_, "the graph's output equals the CPU's");
}

void Cells::run(Laps& laps, const std::function<void()>& launch) {
  track.time(laps, launch);
  expect();
  check();
}

Steps::Steps(std::shared_ptr<Cells> cells, std::function<void(Cells&)> change)
    : cells_{std::move(cells)}, change_{std::move(change)} {
  remember();
}

std::span<const std::size_t> Steps::next() {
  ++unchecked_;
  change_(*cells_);
  return cells_->changed_;
}

void Steps::check() {
  cells_->values = values_;
  cells_->changes_ = changes_;
  cells_->last_value_ = last_value_;
  for (; unchecked_ > 0; --unchecked_) {
    change_(*cells_);
    cells_->expect();
  }
  cells_->check();
  remember();
}

void Steps::remember() {
  values_ = cells_->values;
  changes_ = cells_->changes_;
  last_value_ = cells_->last_value_;
}

Description describe(const Cells& cells, const std::optional<Param<unsigned>>& shared) {
  if (shared) return describe_with(cells, [&](std::size_t) { return *shared; });
  return describe_with(cells, [&](std::size_t node) { return cells.values[node]; });
}

void wrong_route(const UpdateReport& report, Route route) {
  unmet("the route is " + std::string{to_string(route)} + ", not " + std::string{to_string(report.route)} +
        " (" + report.reason + ')');
}

RawMix::RawMix(RawForm wanted) : form{wanted}, params_{raw_launch(mix)} {
  if (form == RawForm::packed) {
    params_.extra = extra_.data();
  } else {
    params_.kernelParams = list_.data();
  }
}

RawDescription describe_raw(const Cells& cells, RawMix& params) {
  RawDescription made{empty_raw_graph(), std::vector<CUgraphNode>(cells.workload.size)};
  const bool edges_after = params.form == RawForm::edges_after;
  std::vector<CUgraphNode> from;
  std::vector<CUgraphNode> to;
  for (std::size_t i = 0; i < made.nodes.size(); ++i) {
    if (!edges_after) from.clear();
    cells.workload.for_parents(i, [&](std::size_t parent) { from.push_back(made.nodes[parent]); });
    const std::size_t parents = edges_after ? 0 : from.size();
    cu::GraphAddKernelNode(&made.nodes[i], made.graph.get(), parents > 0 ? from.data() : nullptr, parents,
                           params.of(cells, i));
    if (edges_after) to.resize(from.size(), made.nodes[i]);
  }
  if (edges_after) cu::GraphAddDependencies(made.graph.get(), from.data(), to.data(), nullptr, to.size());
  return made;
}

void Runner::set_all(unsigned value) {
  if (all_.empty()) {
    all_.resize(cells_->values.size());
    std::iota(all_.begin(), all_.end(), 0);
  }
  std::ranges::fill(cells_->values, value);
  set(all_);
}

std::shared_ptr<Runner> Entrant::start(const Workload& workload, const Stream& stream) const {
  std::shared_ptr<Runner> runner = build(std::make_shared<Cells>(workload, stream));
  Laps unused;
  runner->run(unused);
  return runner;
}

Entrant cudag_entrant(std::string name, const ExecOptions& options) {
  return {std::move(name), [=](std::shared_ptr<Cells> cells) {
            return std::make_unique<CudagRunner>(std::move(cells), options);
          }};
}

Entrant raw_entrant(RawForm form) {
  constexpr std::array names{"raw", "raw_listed", "raw_edges_after"};
  return {names.at(static_cast<std::size_t>(form)),
          [=](std::shared_ptr<Cells> cells) { return std::make_unique<RawRunner>(std::move(cells), form); }};
}

Entrant whole_entrant() {
  return {"whole", [](std::shared_ptr<Cells> cells) {
            return std::make_unique<WholeRunner>(std::move(cells), RawForm::packed);
          }};
}

Entrant indirect_entrant() {
  return {"indirect",
          [](std::shared_ptr<Cells> cells) { return std::make_unique<IndirectRunner>(std::move(cells)); }};
}

std::vector<Entrant>& peers() {
  static std::vector<Entrant> found;
  return found;
}

double heap_bytes() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<double>(heap.uordblks + heap.hblkhd);
}

}  // namespace bench
