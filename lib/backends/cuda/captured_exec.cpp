#include "backends/cuda/captured_exec.hpp"

#include <list>
#include <mutex>

#include "backends/cuda/conditional_turns.hpp"
#include "capture/read_graph.hpp"
#include "memory/memory.hpp"
#include "support/fail.hpp"

namespace cudag::detail {
namespace {

/// The execs whose allocations may be alive. Anybody may free those, also after the recorder has gone.
class Allocators {
 public:
  struct Entry {
    std::shared_ptr<CUgraphExec_st> exec;
    CUdeviceptr memory;
    std::size_t allocation = 0;
  };

  static Allocators& instance() {
    static auto& allocators = *new Allocators;
    return allocators;
  }

  /// Takes over entries that have just been launched.
  void add(std::list<Entry>& launched) {
    const std::scoped_lock lock{mutex_};
    const auto first = launched.begin();
    entries_.splice(entries_.end(), launched);
    empty_.store(false, std::memory_order_relaxed);
    for (auto entry = first; entry != entries_.end(); ++entry, looks_ += 2)
      entry->allocation = allocation_id(pointer(entry->memory));
  }

  /// Looks at a few, and at more if more have come.
  void sweep() {
    if (empty_.load(std::memory_order_relaxed)) return;
    std::list<Entry> gone;
    const std::scoped_lock lock{mutex_};
    for (std::size_t looks = std::min(entries_.size(), std::exchange(looks_, 0) + 2); looks > 0; --looks) {
      const Entry& oldest = entries_.front();
      std::list<Entry>& into = allocation_id(pointer(oldest.memory)) == oldest.allocation ? entries_ : gone;
      into.splice(into.end(), entries_, entries_.begin());
    }
    empty_.store(entries_.empty(), std::memory_order_relaxed);
  }

 private:
  std::mutex mutex_;
  std::list<Entry> entries_;
  std::size_t looks_ = 0;
  std::atomic<bool> empty_{true};
};

bool has_conditional_node(CUgraph graph) {
  return std::ranges::any_of(nodes_of(graph), [](CUgraphNode node) {
    CUgraphNodeType type{};
    cu::GraphNodeGetType(node, &type);
    if (type != CU_GRAPH_NODE_TYPE_GRAPH) return type == CU_GRAPH_NODE_TYPE_CONDITIONAL;
    CUgraph child = nullptr;
    cu::GraphChildGraphNodeGetGraph(node, &child);
    return has_conditional_node(child);
  });
}

}  // namespace

CapturedExec::CapturedExec(CUgraph graph, int device)
    : device_{device}, conditional_{has_conditional_node(graph)} {
  auto params = zeroed<CUDA_GRAPH_INSTANTIATE_PARAMS>();
  // Each captured kernel has the priority of the stream that it was launched in.
  params.flags = CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY;
  CUgraphExec exec = nullptr;
  if (const CUresult result = cu::GraphInstantiateWithParams.attempt(&exec, graph, &params);
      result != CUDA_SUCCESS)
    throw Error{Errc::driver, text("the driver cannot instantiate the captured work: ", describe(result)),
                result};
  exec_ = OwnedExec{exec, {device}};
}

void CapturedExec::launch(CUstream stream, std::span<const CUdeviceptr> outliving) {
  // The device loses its updates of a device-updatable node in a launch that has to upload the exec.
  if (!std::exchange(uploaded_, true)) cu::GraphUpload(exec_.get(), stream);
  std::list<Allocators::Entry> entries;
  for (const CUdeviceptr memory : outliving) entries.push_back({exec_, memory});
  launch_in_turn(exec_.get(), stream, device_, {&device_, conditional_ ? 1U : 0U});
  if (!entries.empty()) Allocators::instance().add(entries);
}

void CapturedExec::release_freed() { Allocators::instance().sweep(); }

bool CapturedExec::update(CUgraph graph) {
  auto outcome = zeroed<CUgraphExecUpdateResultInfo>();
  return cu::GraphExecUpdate.attempt(exec_.get(), graph, &outcome) == CUDA_SUCCESS;
}

}  // namespace cudag::detail
