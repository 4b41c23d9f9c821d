#include "backends/cuda/captured_exec.hpp"

#include "backends/cuda/conditional_turns.hpp"
#include "backends/cuda/live_allocations.hpp"
#include "capture/read_graph.hpp"
#include "support/fail.hpp"

namespace cudag::detail {
namespace {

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
  // Upload first: if a launch has to upload the exec, device-side updates of its nodes are lost.
  if (!std::exchange(uploaded_, true)) cu::GraphUpload(exec_.get(), stream);
  // No host allocation may fail after the launch.
  std::unique_ptr<LiveAllocations> live;
  if (const auto unfreed = UnfreedAllocations::at(outliving, device_)) {
    unfreed->keep(exec_);
    live = unfreed->for_next_launch();
  }
  launch_in_turn(exec_.get(), stream, device_, {&device_, conditional_ ? 1U : 0U});
  if (live) live->leave_to_user();
}

bool CapturedExec::update(CUgraph graph) {
  auto outcome = zeroed<CUgraphExecUpdateResultInfo>();
  return cu::GraphExecUpdate.attempt(exec_.get(), graph, &outcome) == CUDA_SUCCESS;
}

}  // namespace cudag::detail
