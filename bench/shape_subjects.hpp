#pragma once

#include <random>
#include <set>

#include "workload.hpp"

// A graph whose shape is edited: through cudag, as one raw graph, and in the ways of an expert.
namespace bench::shapes {

using namespace cudag;

inline constexpr std::size_t edit_count = 100;
inline constexpr unsigned multiplier = 2654435761U;

static __global__ void fold(unsigned* cell, unsigned value) {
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
      add_kernel(node, workload_.lane(node), value_of(node));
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
        kind == Edit::copy ? add_copy(node, side, lanes_.size())
                           : add_kernel(node, kind == Edit::branch ? side : lane, value_of(nodes_));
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

  // Nodes are numbered as they are added. One that an edit adds comes right after `near`.
  virtual void add_kernel(std::size_t near, std::size_t to, unsigned value) = 0;
  virtual void add_copy(std::size_t near, std::size_t to, std::size_t from) = 0;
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
  void add_kernel(std::size_t /*near*/, std::size_t to, unsigned value) override {
    nodes_.push_back(kernels_ == Kernels::plain ? graph_.launch({}, fold, cell(to), value)
                                                : graph_.for_each(1, Fold{}, cell(to), value));
  }
  void add_copy(std::size_t /*near*/, std::size_t to, std::size_t from) override {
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

/// The driver's parameters for a `fold` node.
class RawFold {
 public:
  RawFold() { params_.kernelParams = arguments_.data(); }
  RawFold(const RawFold&) = delete;
  RawFold& operator=(const RawFold&) = delete;

  const CUDA_KERNEL_NODE_PARAMS* with(unsigned* cell, unsigned value, unsigned blocks = 1) {
    cell_ = cell;
    value_ = value;
    params_.gridDimX = blocks;
    return &params_;
  }

 private:
  unsigned* cell_ = nullptr;
  unsigned value_ = 0;
  std::array<void*, 2> arguments_{&cell_, &value_};
  CUDA_KERNEL_NODE_PARAMS params_ = raw_launch(fold);
};

/// A raw graph for each `piece_size` nodes. No edit may lead back from one to another.
class RawSubject final : public Subject {
 public:
  explicit RawSubject(const Workload& workload, std::size_t piece_size = SIZE_MAX)
      : Subject{workload}, piece_size_{piece_size} {
    cu::CtxGetCurrent(&context_);
    build();
  }

  /// Gives the execs that it replaced, for the caller to destroy when no clock runs.
  std::vector<RawExec> update() {
    std::vector<RawExec> replaced;
    for (Piece& piece : pieces_) {
      if (std::exchange(piece.edited, false))
        replaced.push_back(std::exchange(piece.exec, instantiate(piece.graph)));
    }
    return replaced;
  }
  void launch() override {
    for (const Piece& piece : pieces_) cu::GraphLaunch(piece.exec.get(), track.raw);
  }

 private:
  struct Piece {
    RawGraph graph = empty_raw_graph();
    RawExec exec;
    bool edited = false;
  };

  CUgraph edit_piece_of(std::size_t node) {
    pieces_[piece_of_[node]].edited = true;
    return pieces_[piece_of_[node]].graph.get();
  }
  CUgraph graph_for_next(std::size_t near) {
    piece_of_.push_back(near < piece_of_.size() ? piece_of_[near] : near / piece_size_);
    pieces_.resize(std::max(pieces_.size(), piece_of_.back() + 1));
    return edit_piece_of(piece_of_.size() - 1);
  }

  void add_kernel(std::size_t near, std::size_t to, unsigned value) override {
    cu::GraphAddKernelNode(&nodes_.emplace_back(), graph_for_next(near), nullptr, 0,
                           params_.with(address(to), value));
  }
  void add_copy(std::size_t near, std::size_t to, std::size_t from) override {
    CUDA_MEMCPY3D copy{};
    copy.srcMemoryType = copy.dstMemoryType = CU_MEMORYTYPE_DEVICE;
    copy.srcDevice = reinterpret_cast<CUdeviceptr>(address(from));
    copy.dstDevice = reinterpret_cast<CUdeviceptr>(address(to));
    copy.WidthInBytes = sizeof(unsigned);
    copy.Height = copy.Depth = 1;
    cu::GraphAddMemcpyNode(&nodes_.emplace_back(), graph_for_next(near), nullptr, 0, &copy, context_);
  }
  void connect(std::size_t from, std::size_t to) override {
    if (piece_of_[from] == piece_of_[to])
      cu::GraphAddDependencies(edit_piece_of(to), &nodes_[from], &nodes_[to], nullptr, 1);
  }
  void disconnect(std::size_t from, std::size_t to) override {
    if (piece_of_[from] == piece_of_[to])
      cu::GraphRemoveDependencies(edit_piece_of(to), &nodes_[from], &nodes_[to], nullptr, 1);
  }
  void set_cluster(std::size_t node, std::size_t lane, unsigned blocks) override {
    edit_piece_of(node);
    cu::GraphKernelNodeSetParams(nodes_[node], params_.with(address(lane), value_of(node), blocks));
    CUkernelNodeAttrValue cluster{};
    cluster.clusterDim = {blocks, 1, 1};
    cu::GraphKernelNodeSetAttribute(nodes_[node], CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, &cluster);
  }

  std::size_t piece_size_;
  RawFold params_;
  CUcontext context_ = nullptr;
  std::vector<Piece> pieces_;
  std::vector<CUgraphNode> nodes_;
  std::vector<std::size_t> piece_of_;
};

/// One raw chain with disabled nodes in it, for insertions alone. It is instantiated again when none is near.
class SpareSubject final : public Subject {
 public:
  explicit SpareSubject(const Workload& workload) : Subject{workload} { build(); }

  RawExec update() {
    if (exec_ && move_up()) return {};
    std::erase(values_, 0);
    std::vector<unsigned> spaced;
    for (const unsigned value : values_) {
      if (spaced.size() % (interval + 1) == interval / 2) spaced.push_back(0);
      spaced.push_back(value);
    }
    values_ = std::move(spaced);
    graph_ = empty_raw_graph();
    nodes_.resize(values_.size());
    for (std::size_t i = 0; i < values_.size(); ++i) {
      cu::GraphAddKernelNode(&nodes_[i], graph_.get(), i > 0 ? &nodes_[i - 1] : nullptr, i > 0 ? 1 : 0,
                             params_.with(address(0), values_[i]));
    }
    RawExec replaced = std::exchange(exec_, instantiate(graph_));
    for (std::size_t i = 0; i < values_.size(); ++i) {
      if (values_[i] == 0) cu::GraphNodeSetEnabled(exec_.get(), nodes_[i], 0);
    }
    return replaced;
  }
  void launch() override { cu::GraphLaunch(exec_.get(), track.raw); }

 private:
  static constexpr std::size_t interval = 48;

  /// `values_` has one too many, at `inserted_`. Drops the nearest spare one, and sets the nodes between.
  bool move_up() {
    for (std::size_t distance = 1; distance < 8 * interval; ++distance) {
      for (const std::size_t spare : {inserted_ + distance, inserted_ - distance}) {
        if (spare >= values_.size() || values_[spare] != 0) continue;
        values_.erase(values_.begin() + static_cast<std::ptrdiff_t>(spare));
        cu::GraphNodeSetEnabled(exec_.get(), nodes_[spare > inserted_ ? spare - 1 : spare], 1);
        for (std::size_t i = std::min(spare, inserted_); i < std::max(spare, inserted_); ++i)
          cu::GraphExecKernelNodeSetParams(exec_.get(), nodes_[i], params_.with(address(0), values_[i]));
        return true;
      }
    }
    return false;
  }

  void add_kernel(std::size_t near, std::size_t /*to*/, unsigned value) override {
    const auto place = exec_ ? std::ranges::find(values_, value_of(near)) + 1 : values_.end();
    inserted_ = static_cast<std::size_t>(place - values_.begin());
    values_.insert(place, value);
  }
  void add_copy(std::size_t, std::size_t, std::size_t) override { unmet("only kernels are inserted"); }
  void set_cluster(std::size_t, std::size_t, unsigned) override { unmet("only kernels are inserted"); }
  // The order of the values says it all.
  void connect(std::size_t, std::size_t) override {}
  void disconnect(std::size_t, std::size_t) override {}

  RawFold params_;
  std::vector<unsigned> values_;  // By node of the chain, and 0 for a spare one.
  std::size_t inserted_ = 0;
  RawGraph graph_;
  std::vector<CUgraphNode> nodes_;
  RawExec exec_;
};

}  // namespace bench::shapes
