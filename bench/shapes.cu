// Edits that change the shape of a live graph, at random places.
#include <random>
#include <set>

#include "workload.hpp"

namespace bench {
namespace {

using namespace cudag;

constexpr std::size_t edit_count = 100;
constexpr unsigned multiplier = 2654435761U;

__global__ void fold(unsigned* cell, unsigned value) {
  if (blockIdx.x == 0) *cell = *cell * multiplier + value;
}

struct Fold {
  __host__ __device__ void operator()(std::size_t, unsigned* cell, unsigned value) const {
    *cell = *cell * multiplier + value;
  }
};

enum class Edit : unsigned char { insert, branch, copy, rewire, cluster };

/// A workload that is edited through the few calls that each library has, beside the values that each of its
/// lanes must fold. The cells after those of the lanes take the branches and copies, one for each edit.
class Subject {
 public:
  explicit Subject(const Workload& workload)
      : track{workload.where},
        workload_{workload},
        memory_{workload.where, workload.width + edit_count + 1} {}
  Subject(const Subject&) = delete;
  Subject& operator=(const Subject&) = delete;
  virtual ~Subject() = default;

  void build() {
    lanes_.resize(workload_.width);
    for (std::size_t node = 0; node < workload_.size; ++node) {
      add_kernel(workload_.lane(node), value_of(node));
      workload_.for_parents(node, [&](std::size_t parent) { connect(parent, node); });
      lanes_[workload_.lane(node)].push_back(node);
    }
    nodes_ = workload_.size;
  }

  /// Makes the next edit, the same for every subject. Only the calls to the library are timed, with `finish`.
  template <class F>
  void edit(Laps& laps, Edit kind, const F& finish) {
    const std::size_t lane = random_() % lanes_.size();
    std::vector<std::size_t>& order = lanes_[lane];
    const std::size_t at = 1 + random_() % (order.size() - 3);
    const std::size_t before = order[at - 1];
    const std::size_t node = order[at];
    const std::size_t next = order[at + 1];
    const std::size_t last = order[at + 2];
    const std::size_t side = lanes_.size() + 1 + edits_++;
    const unsigned blocks = kind == Edit::cluster && clustered_.insert(node).second ? 2 : 4;
    laps.time("host", [&] {
      if (kind == Edit::cluster) {
        set_cluster(node, lane, blocks);
      } else if (kind == Edit::rewire) {
        for (const auto& [from, to] : {std::pair{before, node}, {node, next}, {next, last}})
          disconnect(from, to);
        for (const auto& [from, to] : {std::pair{before, next}, {next, node}, {node, last}})
          connect(from, to);
      } else {
        kind == Edit::copy ? add_copy(side, lanes_.size())
                           : add_kernel(kind == Edit::branch ? side : lane, value_of(nodes_));
        connect(node, nodes_);
        if (kind != Edit::branch) {
          disconnect(node, next);
          connect(nodes_, next);
        }
      }
      finish();
    });
    if (kind == Edit::rewire) std::swap(order[at], order[at + 1]);
    if (kind == Edit::rewire || kind == Edit::cluster) return;
    if (kind != Edit::branch) order.insert(order.begin() + static_cast<std::ptrdiff_t>(at) + 1, nodes_);
    if (kind != Edit::insert)
      aside_.emplace(nodes_, std::pair{side, kind == Edit::copy ? copied : value_of(nodes_)});
    ++nodes_;
  }

  /// Times a launch, and checks its result.
  void run(Laps& laps) {
    std::vector<unsigned> cells(memory_.size());
    cells[lanes_.size()] = copied;
    memory_.assign(cells);
    laps.time("launch", [&] { launch(); });
    track.stream.sync();
    for (std::size_t lane = 0; lane < lanes_.size(); ++lane) {
      for (const std::size_t node : lanes_[lane]) {
        if (!aside_.contains(node)) cells[lane] = cells[lane] * multiplier + value_of(node);
      }
    }
    for (const auto& [node, cell] : aside_) cells[cell.first] = cell.second;
    require(memory_.to_vector() == cells, "the edited graph gives the right sums");
  }

  virtual void launch() = 0;

  const Track track;

 protected:
  static unsigned value_of(std::size_t node) { return static_cast<unsigned>(node) + 1; }
  [[nodiscard]] Buffer<unsigned> cell(std::size_t index) const { return memory_.slice(index, 1); }
  [[nodiscard]] unsigned* address(std::size_t index) const { return memory_.data() + index; }

 private:
  static constexpr unsigned copied = 77;

  // Nodes are numbered as they are added.
  virtual void add_kernel(std::size_t to, unsigned value) = 0;
  virtual void add_copy(std::size_t to, std::size_t from) = 0;
  virtual void connect(std::size_t from, std::size_t to) = 0;
  virtual void disconnect(std::size_t from, std::size_t to) = 0;
  virtual void set_cluster(std::size_t node, std::size_t lane, unsigned blocks) = 0;

  Workload workload_;
  Buffer<unsigned> memory_;
  std::vector<std::vector<std::size_t>> lanes_;
  std::map<std::size_t, std::pair<std::size_t, unsigned>>
      aside_;  // By node, its cell and what it leaves there.
  std::set<std::size_t> clustered_;
  std::mt19937 random_{1};
  std::size_t nodes_ = 0;
  std::size_t edits_ = 0;
};

enum class Kernels : unsigned char { plain, for_each };

class CudagSubject final : public Subject {
 public:
  CudagSubject(const Workload& workload, const ExecOptions& options, Kernels kernels)
      : Subject{workload},
        exec_{workload.where, options},
        kernels_{workload.on_gpu() ? kernels : Kernels::for_each} {
    nodes_.reserve(workload.size + edit_count);
    build();
    update();
    Laps unused;
    run(unused);
  }

  UpdateReport update() { return exec_.update(graph_); }
  void launch() override { exec_.launch(track.stream); }

 private:
  void add_kernel(std::size_t to, unsigned value) override {
    nodes_.push_back(kernels_ == Kernels::plain ? graph_.launch({}, fold, cell(to), value)
                                                : graph_.for_each(1, Fold{}, cell(to), value));
  }
  void add_copy(std::size_t to, std::size_t from) override {
    nodes_.push_back(graph_.copy(cell(to), cell(from)));
  }
  void connect(std::size_t from, std::size_t to) override { nodes_[from].succ().insert(nodes_[to]); }
  void disconnect(std::size_t from, std::size_t to) override { nodes_[from].succ().erase(nodes_[to]); }
  void set_cluster(std::size_t node, std::size_t /*lane*/, unsigned blocks) override {
    nodes_[node].as<KernelNode>().set_config({.grid = blocks, .cluster = blocks});
  }

  GraphDef graph_;
  std::vector<Node> nodes_;
  GraphExec exec_;
  Kernels kernels_;
};

class RawSubject final : public Subject {
 public:
  explicit RawSubject(const Workload& workload) : Subject{workload} {
    params_.kernelParams = arguments_.data();
    cu::CtxGetCurrent(&context_);
    build();
  }

  /// Gives the exec that it had, for the caller to destroy when no clock runs.
  RawExec update() { return std::exchange(exec_, instantiate(graph_)); }
  void launch() override { cu::GraphLaunch(exec_.get(), track.raw); }

 private:
  void add_kernel(std::size_t to, unsigned value) override {
    cell_ = address(to);
    value_ = value;
    cu::GraphAddKernelNode(&nodes_.emplace_back(), graph_.get(), nullptr, 0, &params_);
  }
  void add_copy(std::size_t to, std::size_t from) override {
    CUDA_MEMCPY3D copy{};
    copy.srcMemoryType = copy.dstMemoryType = CU_MEMORYTYPE_DEVICE;
    copy.srcDevice = reinterpret_cast<CUdeviceptr>(address(from));
    copy.dstDevice = reinterpret_cast<CUdeviceptr>(address(to));
    copy.WidthInBytes = sizeof(unsigned);
    copy.Height = copy.Depth = 1;
    cu::GraphAddMemcpyNode(&nodes_.emplace_back(), graph_.get(), nullptr, 0, &copy, context_);
  }
  void connect(std::size_t from, std::size_t to) override {
    cu::GraphAddDependencies(graph_.get(), &nodes_[from], &nodes_[to], nullptr, 1);
  }
  void disconnect(std::size_t from, std::size_t to) override {
    cu::GraphRemoveDependencies(graph_.get(), &nodes_[from], &nodes_[to], nullptr, 1);
  }
  void set_cluster(std::size_t node, std::size_t lane, unsigned blocks) override {
    cell_ = address(lane);
    value_ = value_of(node);
    CUDA_KERNEL_NODE_PARAMS wider = params_;
    wider.gridDimX = blocks;
    cu::GraphKernelNodeSetParams(nodes_[node], &wider);
    CUkernelNodeAttrValue cluster{};
    cluster.clusterDim = {blocks, 1, 1};
    cu::GraphKernelNodeSetAttribute(nodes_[node], CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, &cluster);
  }

  unsigned* cell_ = nullptr;
  unsigned value_ = 0;
  std::array<void*, 2> arguments_{&cell_, &value_};
  CUDA_KERNEL_NODE_PARAMS params_ = raw_launch(fold);
  CUcontext context_ = nullptr;
  RawGraph graph_ = empty_raw_graph();
  std::vector<CUgraphNode> nodes_;
  RawExec exec_;
};

/// Instantiating takes as long wherever the edit was, so a large graph does it for only some of them.
bool is_timed(std::size_t edit, const Workload& workload) {
  constexpr std::size_t nodes_per_stride = 1'000;
  const std::size_t stride = std::clamp<std::size_t>(workload.size / nodes_per_stride, 1, edit_count / 4);
  return (edit_count - edit) % stride == 0;
}

/// Steps that each make an edit, and that instantiate and launch where that `is_timed`.
template <class Edited>
Contest::Step instantiating(Edited& subject, const Workload& workload, Edit kind) {
  return [&subject, workload, kind, edit = std::size_t{0}](Laps& laps) mutable {
    Laps unused;
    if (!is_timed(++edit, workload)) return subject.edit(unused, kind, [] {});
    decltype(subject.update()) displaced;
    subject.edit(laps, kind, [&] { displaced = subject.update(); });
    subject.run(laps);
  };
}

void enter_edits(Contest& contest, const std::string& name, CudagSubject& subject, Edit kind,
                 std::size_t& instantiations) {
  contest.enter(name, [&subject, &instantiations, kind](Laps& laps) {
    UpdateReport report;
    subject.edit(laps, kind, [&] { report = subject.update(); });
    instantiations += report.route == Route::partial || report.route == Route::rebuilt ? 1 : 0;
    subject.run(laps);
  });
}

/// The time on the device, and that of the launch call, once the edits are over.
void enter_runs(Contest& contest, const std::string& name, Subject& subject) {
  contest.enter(name + "_after", [&subject](Laps& laps) {
    laps.time("call", [&] { subject.launch(); });
    subject.track.time_queued(laps, [&] { subject.launch(); });
  });
}

void edit_locally(Contest& contest, const Workload& workload, Edit kind) {
  CudagSubject edited{workload, {}, Kernels::plain};
  std::size_t instantiations = 0;
  enter_edits(contest, "cudag", edited, kind, instantiations);
  std::optional<RawSubject> raw;
  if (workload.on_gpu()) contest.enter("raw", instantiating(raw.emplace(workload), workload, kind));
  contest.run_exactly(edit_count);
  contest.note("cudag.instantiation_count", static_cast<double>(instantiations));
  if (!raw) return;
  enter_runs(contest, "cudag", edited);
  enter_runs(contest, "raw", *raw);
  contest.run();
}

/// Chains of `for_each` get programmatic edges, which spare nodes and cuts interrupt.
void edit_for_each(Contest& contest, const Workload& workload) {
  CudagSubject edited{workload, {}, Kernels::for_each};
  CudagSubject whole{workload, {.cache_size = 0, .reshaping = Reshaping::whole}, Kernels::for_each};
  std::size_t instantiations = 0;
  enter_edits(contest, "cudag", edited, Edit::insert, instantiations);
  contest.enter("whole", instantiating(whole, workload, Edit::insert));
  contest.run_exactly(edit_count);
  enter_runs(contest, "cudag", edited);
  enter_runs(contest, "whole", whole);
  contest.run();
}

/// The first change of shape, and every one where the graph stays whole.
void instantiate_everything(Contest& contest, const Workload& workload) {
  constexpr std::size_t steps = 8;
  const auto enter = [&](const std::string& name, Reshaping reshaping) {
    contest.enter(name, [&workload, reshaping](Laps& laps) {
      CudagSubject subject{workload, {.reshaping = reshaping}, Kernels::plain};
      subject.edit(laps, Edit::insert, [&] { require_route(subject.update(), Route::rebuilt); });
      subject.run(laps);
    });
  };
  enter("first", Reshaping::adaptive);
  enter("whole", Reshaping::whole);
  contest.enter("raw", [&](Laps& laps) {
    RawSubject subject{workload};
    Laps unused;
    RawExec displaced = subject.update();
    subject.run(unused);
    subject.edit(laps, Edit::insert, [&] { displaced = subject.update(); });
    subject.run(laps);
  });
  contest.run_exactly(steps);
}

void add_benchmarks(const Options& options) {
  const auto add_edits = [](const std::string& name, std::size_t size, std::size_t width, Edit kind) {
    add("reshape/" + name + '/' + std::to_string(size), Needs::gpu, [=](Contest& contest) {
      if (kind == Edit::cluster && Device{0}.attribute(cudaDevAttrClusterLaunch) == 0) return;
      edit_locally(contest, {Device{0}, std::max(size, 4 * width), width}, kind);
    });
  };
  for (const std::size_t size : options.sizes) add_edits("insert/chain", size, 1, Edit::insert);
  for (const std::size_t size : options.sizes_up_to(10'000)) {
    add_edits("branch/chain", size, 1, Edit::branch);
    add_edits("copy/chain", size, 1, Edit::copy);
    add_edits("rewire/chain", size, 1, Edit::rewire);
    add_edits("cluster/chain", size, 1, Edit::cluster);
    add_edits("insert/layers", size, width_of("layers"), Edit::insert);
    add("reshape/for_each/chain/" + std::to_string(size), Needs::gpu,
        [=](Contest& contest) { edit_for_each(contest, {Device{0}, size}); });
    add("reshape/everything/chain/" + std::to_string(size), Needs::gpu,
        [=](Contest& contest) { instantiate_everything(contest, {Device{0}, size}); });
    add("plan/reshape/" + std::to_string(size), Needs::cpu,
        [=](Contest& contest) { edit_locally(contest, {Host{}, size}, Edit::insert); });
  }
}

const Suite suite{add_benchmarks};

}  // namespace
}  // namespace bench
