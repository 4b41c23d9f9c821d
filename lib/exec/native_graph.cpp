#include "backends/backends.hpp"
#include "backends/cuda/lower.hpp"
#include "capture/read_graph.hpp"
#include "driver/release_thread.hpp"
#include "graph/live_node.hpp"
#include "program/flatten.hpp"
#include "support/fail.hpp"

namespace cudag {
namespace {

/// Owns what the nodes of a native graph use. The driver releases this on a thread that must not call CUDA.
struct NativeResources final : detail::Retired {
  static void release(void* resources) noexcept {
    detail::retire(std::unique_ptr<Retired>{static_cast<NativeResources*>(resources)});
  }

  detail::Program program;
  std::unordered_map<detail::ExecNodeIndex, std::unique_ptr<detail::HostCall>> calls;
};

/// Keeps the user objects of an imported graph, whose nodes may use them.
struct ImportedObjects final : detail::Resource {
  void retain_from(CUgraph graph, int device) {
    if (CUgraph copy = nullptr; cu::GraphClone.attempt(&copy, graph) == CUDA_SUCCESS)
      clone = {copy, {device}};
    if (clone || owner) return;
    // The driver cannot clone a graph that allocates, and an exec is the only other thing that shares them.
    auto params = detail::zeroed<CUDA_GRAPH_INSTANTIATE_PARAMS>();
    CUgraphExec made = nullptr;
    if (const CUresult result = cu::GraphInstantiateWithParams.attempt(&made, graph, &params);
        result != CUDA_SUCCESS) {
      throw Error{
          Errc::unsupported,
          text("from_native cannot keep the graph's user objects, since the driver will neither clone nor "
               "instantiate it: ",
               detail::describe(result),
               ". A graph that allocates can have one exec at a time. Destroy that one first, or pass an "
               "owner that keeps the graph alive"),
          result};
    }
    exec = {made, {device}};
  }

  std::shared_ptr<const void> owner;
  detail::OwnedGraph clone;
  detail::OwnedExec exec;
};

}  // namespace

GraphDef GraphDef::from_native(cudaGraph_t graph, std::shared_ptr<const void> owner) {
  if (graph == nullptr) fail(Errc::bad_argument, "the native graph is null");
  const int device = Device::current().ordinal();
  const DeviceScope scope{device};
  const GraphDef result;
  const auto objects = std::make_shared<ImportedObjects>();
  objects->owner = std::move(owner);
  detail::Placeholders placeholders{device};
  detail::read_graph(graph, device, placeholders, objects, *result.graph_);
  placeholders.finish();
  objects->retain_from(graph, device);
  return result;
}

NativeGraph GraphDef::to_native(Device device) const {
  const auto backend = detail::make_cuda_backend(device, {});
  const detail::Entered entered{*backend};
  auto resources = std::make_unique<NativeResources>();
  detail::TaskBodies tasks{*backend};
  detail::flatten(*graph_, tasks, resources->program);
  for (detail::ExecNodeIndex index = 0; index < resources->program.nodes.size(); ++index) {
    if (resources->program.nodes[index].op.kind == NodeKind::prefetch &&
        resources->program.nodes[index].enabled()) {
      fail(Errc::unsupported, resources->program.label(index),
           " is a prefetch, which the driver has no node for");
    }
  }

  auto faults = std::make_shared<detail::FaultBox>();
  const auto route = std::make_shared<detail::FaultRoute>();
  route->point_to(faults);
  detail::NodeParams params{route};
  detail::Lowered lowered = detail::lower(resources->program, {.device = device.ordinal()}, params);
  resources->calls = std::move(lowered.calls);

  detail::start_release_thread();
  CUuserObject object = nullptr;
  cu::UserObjectCreate(&object, resources.get(), &NativeResources::release, 1,
                       CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
  static_cast<void>(resources.release());
  const CUresult result = cu::GraphRetainUserObject.attempt(lowered.graph.get(), object, 1, 0);
  cu::UserObjectRelease(object, 1);
  if (result != CUDA_SUCCESS) detail::fail_driver("cuGraphRetainUserObject", result);
  return {lowered.graph.release(), std::move(faults)};
}

NativeGraph::NativeGraph(cudaGraph_t graph, std::shared_ptr<detail::FaultBox> faults) noexcept
    : graph_{graph}, faults_{std::move(faults)} {}

NativeGraph::NativeGraph(NativeGraph&& other) noexcept
    : graph_{other.release()}, faults_{std::move(other.faults_)} {}

NativeGraph& NativeGraph::operator=(NativeGraph&& other) noexcept {
  NativeGraph taken{std::move(other)};
  std::swap(graph_, taken.graph_);
  std::swap(faults_, taken.faults_);
  return *this;
}

NativeGraph::~NativeGraph() {
  if (graph_ != nullptr) cu::GraphDestroy.quietly(graph_);
}

cudaGraph_t NativeGraph::release() noexcept { return std::exchange(graph_, nullptr); }

void NativeGraph::rethrow_host_error() const {
  if (faults_) faults_->rethrow();
}

}  // namespace cudag
