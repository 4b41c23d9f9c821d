#pragma once

#include <algorithm>
#include <array>
#include <cudag/cudag.hpp>
#include <span>

#include "driver.hpp"
#include "harness.hpp"

// The graph that most benchmarks use, and the ways to run it.
namespace bench {

/// The result depends on every value that was mixed in, and on their order.
__host__ __device__ inline unsigned mixed(unsigned cell, unsigned value) {
  return cell * 2654435761U + value;
}

/// Mixes `value` into `cell`.
__global__ void mix(unsigned* cell, unsigned value);

/// Layers of `mix` kernels. A node follows the one above it, whose cell it shares, and that one's
/// neighbour. On the host, `for_each` nodes stand in for the kernels.
struct Workload {
  cudag::Location where;
  std::size_t size;
  std::size_t width = 1;  ///< A power of two. One gives a chain.
  std::size_t reach = 1;  ///< How many nodes above it a node follows.

  [[nodiscard]] bool on_gpu() const { return where != cudag::Location{cudag::Host{}}; }
  [[nodiscard]] std::size_t lane(std::size_t node) const { return node & (width - 1); }

  template <class F>
  void for_parents(std::size_t node, F visit) const {
    for (std::size_t up = 1; up <= reach && up * width <= node; ++up) visit(node - up * width);
    if (width > 1 && node >= width) visit(node - width - lane(node) + lane(node + 1));
  }

  friend bool operator==(const Workload&, const Workload&) = default;
};

/// The width of a shape that the command line names. Throws if there is no such shape.
std::size_t width_of(const std::string& shape);

/// A stream whose launches are timed.
class Track {
 public:
  explicit Track(cudag::Location where) : Track{cudag::Stream{where}} {}
  explicit Track(const cudag::Stream& shared);

  /// Times the call of `launch`, and its work on the device, and waits for that.
  void time(Laps& laps, const std::function<void()>& launch) const;

  /// Gives the device's time for one of `units` in a launch, with the stream kept busy so that the
  /// launch call is not part of it. Returns the number of launches.
  std::size_t time_queued(Laps& laps, const std::function<void()>& launch, std::size_t units = 1) const;

  const cudag::Stream stream;
  cudaStream_t const raw;  ///< Null on the host.

 private:
  cudag::Event start_;
  cudag::Event stop_;
};

/// The memory that a workload writes, and the same sums kept on the CPU.
class Cells {
 public:
  explicit Cells(const Workload& shape) : Cells{shape, cudag::Stream{shape.where}} {}
  Cells(const Workload& shape, const cudag::Stream& stream);

  [[nodiscard]] const cudag::Buffer<unsigned>& buffer(std::size_t node) const {
    return lanes_[workload.lane(node)];
  }
  [[nodiscard]] unsigned* address(std::size_t node) const { return memory_.data() + workload.lane(node); }

  /// Gives `count` evenly spaced nodes values that they have never had, and returns them.
  /// Each call picks other nodes.
  std::span<const std::size_t> change(std::size_t count);

  /// Accounts for launches with the present `values`.
  void expect(std::size_t launches = 1);

  /// Waits for the stream, and throws unless the cells hold what is expected.
  void check() const;

  /// Times a launch, and checks its result.
  void run(Laps& laps, const std::function<void()>& launch);

  const Workload workload;
  const Track track;
  std::vector<unsigned> values;  ///< By node. Zero stands for a node that was removed.

 private:
  friend class Steps;

  cudag::Buffer<unsigned> memory_;
  std::vector<cudag::Buffer<unsigned>> lanes_;
  std::vector<unsigned> expected_;
  std::vector<std::size_t> changed_;
  std::size_t changes_ = 0;
  unsigned last_value_ = 0;
};

/// Changes cells step by step, with one launch after each change. `check` makes the same changes again for
/// the CPU's sums, so that those cost the steps nothing.
class Steps {
 public:
  /// What `change` does must depend on the cells alone.
  Steps(std::shared_ptr<Cells> cells, std::function<void(Cells&)> change);

  /// Makes the next change, and gives the nodes that `Cells::change` last picked.
  std::span<const std::size_t> next();

  void check();

  [[nodiscard]] Cells& cells() const noexcept { return *cells_; }
  [[nodiscard]] const std::shared_ptr<Cells>& shared_cells() const noexcept { return cells_; }

 private:
  void remember();

  std::shared_ptr<Cells> cells_;
  std::function<void(Cells&)> change_;
  std::size_t unchecked_ = 0;
  std::vector<unsigned> values_;  // This and the next two are the cells' at the last check.
  std::size_t changes_ = 0;
  unsigned last_value_ = 0;
};

struct Description {
  cudag::GraphDef graph;
  std::vector<cudag::KernelNode> nodes;
};

/// The workload as a cudag graph. Each node takes its own value, or `shared` if there is one.
Description describe(const Cells& cells, const std::optional<cudag::Param<unsigned>>& shared = {});

[[noreturn]] void wrong_route(const cudag::UpdateReport& report, cudag::Route route);

/// Throws unless an update took `route`.
inline void require_route(const cudag::UpdateReport& report, cudag::Route route) {
  if (report.route != route) wrong_route(report, route);
}

/// The ways to write the raw code.
enum class RawForm : unsigned char {
  packed,       ///< A kernel's arguments in one block, and its edges given with it.
  listed,       ///< The arguments one by one.
  edges_after,  ///< The same, with all edges added in one call at the end.
};

/// Driver parameters for a `mix` node, made once so that a baseline only stores two words for each call.
class RawMix {
 public:
  explicit RawMix(RawForm wanted);
  RawMix(const RawMix&) = delete;
  RawMix& operator=(const RawMix&) = delete;

  const CUDA_KERNEL_NODE_PARAMS* with(unsigned* cell, unsigned value) {
    cell_and_value_ = {cell, value};
    return &params_;
  }
  const CUDA_KERNEL_NODE_PARAMS* of(const Cells& cells, std::size_t node) {
    return with(cells.address(node), cells.values[node]);
  }

  const RawForm form;

 private:
  struct Block {
    unsigned* cell;
    unsigned value;
  };

  Block cell_and_value_{};
  std::size_t bytes_ = sizeof(unsigned*) + sizeof(unsigned);
  std::array<void*, 2> list_{&cell_and_value_.cell, &cell_and_value_.value};
  std::array<void*, 5> extra_{CU_LAUNCH_PARAM_BUFFER_POINTER, &cell_and_value_, CU_LAUNCH_PARAM_BUFFER_SIZE,
                              &bytes_, CU_LAUNCH_PARAM_END};
  CUDA_KERNEL_NODE_PARAMS params_;
};

struct RawDescription {
  RawGraph graph;
  std::vector<CUgraphNode> nodes;
};

RawDescription describe_raw(const Cells& cells, RawMix& params);

/// The workload, built and instantiated by one library.
class Runner {
 public:
  explicit Runner(std::shared_ptr<Cells> cells) : cells_{std::move(cells)} {}
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  virtual ~Runner() = default;

  [[nodiscard]] Cells& cells() const noexcept { return *cells_; }
  [[nodiscard]] const std::shared_ptr<Cells>& shared_cells() const noexcept { return cells_; }

  /// Makes the next launch use the present values of `nodes`.
  virtual void set(std::span<const std::size_t> nodes) = 0;

  /// Makes the next launch use `value` at every node. It need not change `cells().values`.
  virtual void set_all(unsigned value);

  virtual void launch() = 0;

  /// Times a launch, and checks its result.
  void run(Laps& laps) {
    cells_->run(laps, [this] { launch(); });
  }

 private:
  std::shared_ptr<Cells> cells_;
  std::vector<std::size_t> all_;
};

struct Entrant {
  std::string name;
  std::function<std::unique_ptr<Runner>(std::shared_ptr<Cells>)> build;

  /// A runner with cells of its own, which has been launched once.
  [[nodiscard]] std::shared_ptr<Runner> start(const Workload& workload) const {
    return start(workload, cudag::Stream{workload.where});
  }
  [[nodiscard]] std::shared_ptr<Runner> start(const Workload& workload, const cudag::Stream& stream) const;
};

Entrant cudag_entrant(std::string name, const cudag::ExecOptions& options = {});

/// Raw per-node calls, under a name that starts with "raw".
Entrant raw_entrant(RawForm form);

/// Sets nodes in the raw graph and calls `cuGraphExecUpdate`.
Entrant whole_entrant();

/// Raw code whose kernels read one value from device memory. It has `set_all` only.
Entrant indirect_entrant();

/// The other libraries that were found when the program was built.
std::vector<Entrant>& peers();

/// Bytes that the heap has handed out, to all threads.
double heap_bytes();

}  // namespace bench
