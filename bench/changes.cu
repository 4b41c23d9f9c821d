// Varies what a step changes, the size of the arguments and the length of the kernels, in a chain.
#include "workload.hpp"

namespace bench {
namespace {

using namespace cudag;

constexpr Device gpu{0};

enum class Change : unsigned char { scalar, buffer, grid, copy, shape };

/// What a kernel's result depends on.
__host__ __device__ unsigned folded(unsigned cell, unsigned value, unsigned input, unsigned blocks) {
  return cell * 2654435761U + value + 7 * input + 31 * blocks;
}

/// With the two pointers before it, `Bytes` of arguments.
template <std::size_t Bytes>
struct Payload {
  unsigned value;
  unsigned nanoseconds;
  unsigned unused[(Bytes - 2 * sizeof(unsigned*)) / sizeof(unsigned) - 2];
};

__device__ unsigned long long device_time() {
  unsigned long long nanoseconds = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
  return nanoseconds;
}

template <std::size_t Bytes>
__global__ void fold(unsigned* cell, const unsigned* input, Payload<Bytes> payload) {
  if (blockIdx.x != 0) return;
  *cell = folded(*cell, payload.value, *input, gridDim.x);
  if (payload.nanoseconds == 0) return;
  const unsigned long long end = device_time() + payload.nanoseconds;
  for (int tries = 0; tries < 100'000 && device_time() < end;) ++tries;
}

/// A chain in which every `stride`th node changes. What it is after a step depends on the step alone, so all
/// ways share one cell and one check.
class Script {
 public:
  Script(Change what, std::size_t nodes, std::size_t every, unsigned kernel_nanoseconds)
      : change{what}, size{nodes}, stride{std::min(every, nodes)}, nanoseconds{kernel_nanoseconds} {}

  struct Settings {
    unsigned value = 1;
    unsigned input = 0;  ///< Which of `inputs` a kernel or a copy reads.
    unsigned blocks = 1;
    bool present = true;
  };

  /// What the changing nodes have in `step`.
  [[nodiscard]] Settings at(std::size_t step) const {
    const auto odd = static_cast<unsigned>(step % 2);
    return {.value = change == Change::scalar ? static_cast<unsigned>(step) + 2 : 1,
            .input = change == Change::buffer || change == Change::copy ? odd : 0,
            .blocks = change == Change::grid ? 1 + odd : 1,
            .present = change != Change::shape || odd == 1};
  }

  Settings begin(std::size_t step) { return at(unchecked_.emplace_back(step)); }

  [[nodiscard]] std::size_t first() const { return stride / 2; }
  [[nodiscard]] bool changes(std::size_t node) const { return node % stride == first(); }
  [[nodiscard]] bool is_copy(std::size_t node) const { return change == Change::copy && changes(node); }

  /// Where there are copies, the kernels read what those wrote.
  [[nodiscard]] const Buffer<unsigned>& read_by_kernels(const Settings& settings) const {
    return change == Change::copy ? copied : inputs.at(settings.input);
  }

  void check() {
    for (const std::size_t step : std::exchange(unchecked_, {})) {
      for (std::size_t node = 0; node < size; ++node) {
        const Settings settings = changes(node) ? at(step) : Settings{};
        if (is_copy(node)) {
          expected_copy_ = settings.input;
        } else if (settings.present) {
          const unsigned input = change == Change::copy ? expected_copy_ : settings.input;
          expected_ = folded(expected_, settings.value, input, settings.blocks);
        }
      }
    }
    require(cell.to_vector(track.stream).front() == expected_, "the graph's output equals the CPU's");
  }

  const Change change;
  const std::size_t size;
  const std::size_t stride;
  const unsigned nanoseconds;
  const Track track{gpu};
  const Buffer<unsigned> cell{gpu, std::vector{0U}};
  const Buffer<unsigned> copied{gpu, std::vector{0U}};
  const std::array<Buffer<unsigned>, 2> inputs{Buffer<unsigned>{gpu, std::vector{0U}},
                                               Buffer<unsigned>{gpu, std::vector{1U}}};

 private:
  std::vector<std::size_t> unchecked_;
  unsigned expected_ = 0;
  unsigned expected_copy_ = 0;
};

/// The chain in the raw API, with its parameters filled in beforehand.
class RawChain {
 public:
  RawChain(Script& script, const CUDA_KERNEL_NODE_PARAMS& kernel, std::size_t bytes)
      : script_{script}, kernel_{kernel}, bytes_{bytes} {
    cu::CtxGetCurrent(&context_);
    kernel_.extra = extra_.data();
    block_.cell = script.cell.data();
    block_.payload.nanoseconds = script.nanoseconds;
    copy_.srcMemoryType = copy_.dstMemoryType = CU_MEMORYTYPE_DEVICE;
    copy_.dstDevice = reinterpret_cast<CUdeviceptr>(script.copied.data());
    copy_.WidthInBytes = sizeof(unsigned);
    copy_.Height = copy_.Depth = 1;
    take({});
    for (std::size_t i = 0; i < nodes_.size(); ++i) add(i);
    exec_ = instantiate(graph_);
  }
  RawChain(const RawChain&) = delete;
  RawChain& operator=(const RawChain&) = delete;

  /// An expert's way: one call for each node that changes.
  void set_nodes(std::size_t step) {
    const Script::Settings settings = take(script_.begin(step));
    for (std::size_t i = script_.first(); i < nodes_.size(); i += script_.stride) {
      if (script_.change == Change::shape) {
        cu::GraphNodeSetEnabled(exec_.get(), nodes_[i], settings.present ? 1 : 0);
      } else if (script_.change == Change::copy) {
        cu::GraphExecMemcpyNodeSetParams(exec_.get(), nodes_[i], &copy_, context_);
      } else {
        cu::GraphExecKernelNodeSetParams(exec_.get(), nodes_[i], &kernel_);
      }
    }
  }

  /// The common way: edit the graph, and give the driver all of it.
  void set_graph(std::size_t step) {
    const Script::Settings settings = take(script_.begin(step));
    if (script_.change == Change::shape) return reshape(settings.present);
    for (std::size_t i = script_.first(); i < nodes_.size(); i += script_.stride) {
      script_.change == Change::copy ? cu::GraphMemcpyNodeSetParams(nodes_[i], &copy_)
                                     : cu::GraphKernelNodeSetParams(nodes_[i], &kernel_);
    }
    update_whole(exec_, graph_);
  }

  void launch() const { cu::GraphLaunch(exec_.get(), script_.track.raw); }

  /// Destroys old execs, which is not timed.
  void tidy() { replaced_.clear(); }

 private:
  Script::Settings take(const Script::Settings& settings) {
    block_.input = script_.read_by_kernels(settings).data();
    block_.payload.value = settings.value;
    kernel_.gridDimX = settings.blocks;
    copy_.srcDevice = reinterpret_cast<CUdeviceptr>(script_.inputs.at(settings.input).data());
    return settings;
  }

  void add(std::size_t i) {
    const CUgraphNode* last = i > 0 ? &nodes_[i - 1] : nullptr;
    const std::size_t count = i > 0 ? 1 : 0;
    script_.is_copy(i) ? cu::GraphAddMemcpyNode(&nodes_[i], graph_.get(), last, count, &copy_, context_)
                       : cu::GraphAddKernelNode(&nodes_[i], graph_.get(), last, count, &kernel_);
  }

  void reshape(bool present) {
    const std::size_t i = script_.first();
    if (present == (nodes_[i] != nullptr)) return;
    if (present) {
      cu::GraphRemoveDependencies(graph_.get(), &nodes_[i - 1], &nodes_[i + 1], nullptr, 1);
      add(i);
    } else {
      cu::GraphDestroyNode(std::exchange(nodes_[i], nullptr));
    }
    cu::GraphAddDependencies(graph_.get(), &nodes_[present ? i : i - 1], &nodes_[i + 1], nullptr, 1);
    replaced_.push_back(std::exchange(exec_, instantiate(graph_)));
  }

  Script& script_;
  CUDA_KERNEL_NODE_PARAMS kernel_;
  CUDA_MEMCPY3D copy_{};
  CUcontext context_ = nullptr;
  struct {
    unsigned* cell;
    const unsigned* input;
    Payload<4096> payload;
  } block_{};
  std::size_t bytes_;  // How much of the block the kernel takes.
  std::array<void*, 5> extra_{CU_LAUNCH_PARAM_BUFFER_POINTER, &block_, CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes_,
                              CU_LAUNCH_PARAM_END};
  RawGraph graph_ = empty_raw_graph();
  std::vector<CUgraphNode> nodes_ = std::vector<CUgraphNode>(script_.size);
  RawExec exec_;
  std::vector<RawExec> replaced_;
};

/// The chain in cudag.
template <std::size_t Bytes>
class Chain {
 public:
  explicit Chain(Script& script) : script_{script} {
    for (std::size_t i = 0; i < script.size; ++i) {
      nodes_.push_back(script.is_copy(i) ? Node{graph.copy(script.copied, script.inputs[0])} : new_kernel());
      if (i > 0) nodes_[i - 1] >> nodes_[i];
      if (!script.changes(i)) continue;
      script.is_copy(i) ? copies_.push_back(nodes_[i].as<CopyNode>())
                        : kernels_.push_back(nodes_[i].as<KernelNode>());
    }
  }

  void edit(std::size_t step) {
    const Script::Settings settings = script_.begin(step);
    const Buffer<unsigned>& input = script_.inputs.at(settings.input);
    if (script_.change == Change::shape) return reshape(settings.present);
    payload_.value = settings.value;
    for (const CopyNode& node : copies_) node.set_src(input);
    for (const KernelNode& node : kernels_) {
      if (script_.change == Change::scalar) node.set_arg(2, payload_);
      if (script_.change == Change::buffer) node.set_arg(1, input);
      if (script_.change == Change::grid) node.set_config({.grid = settings.blocks});
    }
  }

  const GraphDef graph;

 private:
  Node new_kernel() const {
    return graph.launch({}, fold<Bytes>, script_.cell, script_.read_by_kernels({}), payload_);
  }

  void reshape(bool present) {
    const std::size_t i = script_.first();
    if (present == nodes_[i].valid()) return;
    if (!present) return nodes_[i].bypass();
    nodes_[i - 1].succ().erase(nodes_[i + 1]);
    nodes_[i] = new_kernel();
    nodes_[i - 1] >> nodes_[i] >> nodes_[i + 1];
  }

  Script& script_;
  Payload<Bytes> payload_{1, script_.nanoseconds, {}};
  std::vector<Node> nodes_;
  std::vector<KernelNode> kernels_;  // This and the next are those that change.
  std::vector<CopyNode> copies_;
};

/// Holds `edit` of `graph` against raw code that launches `kernel`, whose arguments are so many `bytes`.
void run_script(Contest& contest, Script& script, const GraphDef& graph,
                std::function<void(std::size_t)> edit, const CUDA_KERNEL_NODE_PARAMS& kernel,
                std::size_t bytes) {
  RawChain by_node{script, kernel, bytes};
  RawChain by_graph{script, kernel, bytes};
  // Like cudag's, these execs have run before any node is set.
  by_node.launch();
  by_graph.launch();
  script.cell.assign({0U}, script.track.stream);
  const bool shape = script.change == Change::shape;
  const auto check = [&] {
    script.check();
    by_graph.tidy();
  };
  Contest::Job job{graph, script.track.stream, std::move(edit), check};
  job.others.push_back({shape ? "disable" : "raw", [&](std::size_t step) { by_node.set_nodes(step); },
                        [&] { by_node.launch(); }, check});
  job.others.push_back({shape ? "instantiate" : "whole", [&](std::size_t step) { by_graph.set_graph(step); },
                        [&] { by_graph.launch(); }, check});
  job.patching = true;
  job.warmups = 4;
  if (shape) job.route.reset();
  contest.compare(job);
}

constexpr std::size_t usual_bytes = 32;

template <std::size_t Bytes = usual_bytes>
void add_script(const std::string& name, Change change, std::size_t size, std::size_t stride,
                unsigned nanoseconds = 0) {
  add(name + '/' + std::to_string(size), Needs::gpu, [=](Contest& contest) {
    Script script{change, size, stride, nanoseconds};
    Chain<Bytes> chain{script};
    const auto edit = [&](std::size_t step) { chain.edit(step); };
    run_script(contest, script, chain.graph, edit, raw_launch(fold<Bytes>), Bytes);
  });
}

const Suite suite{[](const Options& options) {
  const std::size_t size = options.smallest();
  constexpr std::size_t one_percent = 100;
  add_script("change/scalar", Change::scalar, size, one_percent);
  add_script("change/buffer", Change::buffer, size, one_percent);
  add_script("change/grid", Change::grid, size, one_percent);
  add_script("change/copy", Change::copy, size, one_percent);
  add_script("change/shape", Change::shape, size, size);
  add_script("change/arguments/32", Change::scalar, size, 1);
  add_script<512>("change/arguments/512", Change::scalar, size, 1);
  add_script<4096>("change/arguments/4096", Change::scalar, size, 1);
  for (const unsigned microseconds : {2U, 10U})
    add_script("change/length/" + std::to_string(microseconds), Change::scalar, size, 1, 1000 * microseconds);
}};

}  // namespace
}  // namespace bench
