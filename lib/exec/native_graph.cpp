#include "backends/backends.hpp"
#include "backends/capture/read_graph.hpp"
#include "backends/cuda/lower.hpp"
#include "driver/reaper.hpp"
#include "graph/live_node.hpp"
#include "plan/flatten.hpp"
#include "support/fail.hpp"

namespace cudag {
namespace {

/// What the nodes of a native graph use. The driver lets go of it on a thread that must not call CUDA.
struct NativeResources final : detail::Retired {
  static void release(void* resources) noexcept {
    detail::retire(std::unique_ptr<Retired>{static_cast<NativeResources*>(resources)});
  }

  detail::Program program;
  std::unordered_map<detail::StepIndex, std::unique_ptr<detail::HostCall>> calls;
};

}  // namespace

GraphDef GraphDef::from_native(cudaGraph_t graph) {
  if (graph == nullptr) fail(Errc::bad_argument, "the native graph is null");
  const int device = Device::current().ordinal();
  const DeviceScope scope{device};
  const GraphDef result;
  const auto owner = std::make_shared<detail::NativeOwner>();
  detail::Placeholders placeholders{device};
  detail::read_graph(graph, device, placeholders, owner, *result.graph_);
  placeholders.finish();
  // A clone shares what the graph retains. The driver cannot clone one that allocates.
  if (CUgraph clone = nullptr; cu::GraphClone.attempt(&clone, graph) == CUDA_SUCCESS)
    owner->graph = {clone, {device}};
  return result;
}

NativeGraph GraphDef::to_native(Device device) const {
  const auto backend = detail::make_cuda_backend(device, {});
  const detail::Entered entered{*backend};
  auto resources = std::make_unique<NativeResources>();
  detail::TaskBodies tasks{*backend};
  detail::flatten(*graph_, tasks, resources->program);
  for (detail::StepIndex step = 0; step < resources->program.steps.size(); ++step) {
    if (resources->program.steps[step].op.kind == NodeKind::prefetch &&
        resources->program.steps[step].enabled()) {
      fail(Errc::unsupported, resources->program.label(step),
           " is a prefetch, which the driver has no node for");
    }
  }

  auto faults = std::make_shared<detail::FaultBox>();
  const auto route = std::make_shared<detail::FaultRoute>();
  route->point_to(faults);
  detail::NodeParams params{route};
  detail::Lowered lowered = detail::lower(resources->program, {.device = device.ordinal()}, params);
  resources->calls = std::move(lowered.calls);

  detail::start_reaper();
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
