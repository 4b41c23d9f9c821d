#include <cudag/diff.hpp>
#include <cudag/native_graph.hpp>

#include "cuda/raw.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

/// Its padding, and the rest of the union, is not zero.
template <class Value>
cudaLaunchAttribute untidy(cudaLaunchAttributeID id, const Value& value, std::size_t bytes = sizeof(Value)) {
  cudaLaunchAttribute result;
  std::memset(&result, 0x5a, sizeof result);
  result.id = id;
  std::memcpy(&result.val, &value, bytes);
  return result;
}

cudaLaunchAttribute window(int* memory, std::size_t bytes, float ratio = 1) {
  const cudaAccessPolicyWindow value{memory, bytes, ratio, cudaAccessPropertyPersisting,
                                     cudaAccessPropertyStreaming};
  return untidy(cudaLaunchAttributeAccessPolicyWindow, value,
                offsetof(cudaAccessPolicyWindow, missProp) + sizeof value.missProp);
}

cudaLaunchAttribute carveout(int percent) {
  return untidy(cudaLaunchAttributePreferredSharedMemoryCarveout, percent);
}
cudaLaunchAttribute cluster(dim3 size) { return untidy(cudaLaunchAttributeClusterDimension, size); }

bool same(const std::vector<cudaLaunchAttribute>& a, const std::vector<cudaLaunchAttribute>& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](const auto& x, const auto& y) { return std::memcmp(&x, &y, sizeof x) == 0; });
}

/// What the driver has for the only node of `graph`.
cudaLaunchAttributeValue driver_value(const GraphDef& graph, cudaLaunchAttributeID id) {
  const NativeGraph native = graph.to_native();
  cudaGraphNode_t node = nullptr;
  std::size_t count = 1;
  REQUIRE(cudaGraphGetNodes(native.native_handle(), &node, &count) == cudaSuccess);
  cudaLaunchAttributeValue value{};
  REQUIRE(cudaGraphKernelNodeGetAttribute(node, id, &value) == cudaSuccess);
  return value;
}

}  // namespace

TEST_CASE("a launch attribute is read back, outlasts a new kernel, and is cleared by its default") {
  int x = 0;
  const KernelNode node = GraphDef{}.launch({}, put<int>, &x, 1);
  CHECK(node.attributes().empty());
  node.set_attribute(carveout(25));
  node.set_attribute(carveout(50));
  node.set_attribute(window(&x, sizeof x));
  node.set_arg(1, 2);
  node.set_kernel(put<int>, &x, 3);
  const auto read = node.attributes();
  REQUIRE(read.size() == 2);
  CHECK(read[0].val.accessPolicyWindow.base_ptr == &x);
  CHECK(read[1].val.sharedMemCarveout == 50);
  node.set_attribute(carveout(0));
  node.set_attribute(window(&x, 0));
  node.set_attribute(untidy(cudaLaunchAttributeMemSyncDomainMap, cudaLaunchMemSyncDomainMap{0, 1}));
  CHECK(node.attributes().empty());
}

TEST_CASE("the attributes that a LaunchConfig holds are set in it") {
  int x = 0;
  const KernelNode node = GraphDef{}.launch({.grid = 4}, put<int>, &x, 1);
  node.set_attribute(cluster(2));
  node.set_attribute(untidy(cudaLaunchAttributeCooperative, 1));
  node.set_attribute(untidy(cudaLaunchAttributePriority, -1));
  CHECK(node.config() == LaunchConfig{.grid = 4, .cluster = 2, .cooperative = true, .priority = -1});
  CHECK(node.attributes().size() == 3);
  node.set_config({.grid = 4});
  CHECK(node.attributes().empty());

  node.set_attribute(cluster(1));
  CHECK(node.attributes().size() == 1);
  node.set_config({.grid = 4, .cluster = 4});
  REQUIRE(node.attributes().size() == 1);
  CHECK(node.attributes()[0].val.clusterDim.x == 4);
  node.set_config({.grid = 4});
  CHECK(node.attributes().empty());
  node.set_attribute(cluster(1));
  node.set_attribute(cluster({0, 0, 0}));
  CHECK(node.attributes().empty());
}

TEST_CASE("neither padding nor the order of setting tells launch attributes apart") {
  int x = 0;
  const GraphDef first;
  const GraphDef second;
  const KernelNode one = first.launch({}, put<int>, &x, 1);
  const KernelNode other = second.launch({}, put<int>, &x, 1);
  one.set_attribute(carveout(50));
  one.set_attribute(window(&x, sizeof x));
  other.set_attribute(one.attributes().at(0));
  CHECK(diff(first, second).size() == 1);
  other.set_attribute(attribute(cudaLaunchAttributePreferredSharedMemoryCarveout,
                                [](auto& value) { value.sharedMemCarveout = 50; }));
  CHECK(diff(first, second).empty());
  CHECK(same(one.attributes(), other.attributes()));
}

TEST_CASE("a refused launch attribute is named, and leaves the node as it was") {
  int x = 0;
  const KernelNode node = GraphDef{}.launch({.grid = 4}, put<int>, &x, 1).named("mine");
  node.set_attribute(carveout(50));
  node.set_attribute(cluster(1));
  const auto before = node.attributes();
  const auto refused = [&](const cudaLaunchAttribute& bad, const char* cause) {
    check_refused(Errc::bad_argument, {"\"mine\"", cause}, [&] { node.set_attribute(bad); });
    CHECK(same(node.attributes(), before));
  };
  refused(untidy(cudaLaunchAttributeSynchronizationPolicy, 1), "SynchronizationPolicy");
  refused(untidy(cudaLaunchAttributeProgrammaticStreamSerialization, 1), "EdgeKind::programmatic");
  refused(untidy(cudaLaunchAttributeDeviceUpdatableKernelNode, 1), "DeviceUpdatableKernelNode");
  refused(untidy(static_cast<cudaLaunchAttributeID>(15), 1), "attribute 15");
  refused(untidy(cudaLaunchAttributeMemSyncDomain, 2), "MemSyncDomain");
  refused(carveout(101), "Carveout");
  refused(window(&x, sizeof x, 2), "AccessPolicyWindow");
  refused(window(nullptr, sizeof x), "AccessPolicyWindow");
  refused(cluster({2, 0, 1}), "ClusterDimension");
  refused(cluster(3), "cluster");
}

TEST_CASE("a launch attribute that is set equals one that is captured", "[gpu]") {
  const auto x = filled(1, 0);
  const GraphDef captured;
  const Flow flow = captured.capture([&](cudaStream_t s) {
    return launch_with(s, 1, window(x.data(), sizeof(int)), put<int>, x.data(), 1);
  });
  const KernelNode found = flow.nodes().front().as<KernelNode>();
  const KernelNode node = GraphDef{}.launch({}, put<int>, x, 1);
  node.set_attribute(window(x.data(), sizeof(int)));
  CHECK(same(node.attributes(), found.attributes()));

  GraphExec exec = captured.instantiate(place());
  found.set_attribute(window(x.data(), sizeof(int)));
  CHECK(step(exec, captured).route != Route::rebuilt);
}

TEST_CASE("the driver's node gets a launch attribute, by a rebuild", "[gpu]") {
  const auto x = filled(1, 0);
  const GraphDef g;
  const KernelNode node = g.launch({.grid = 2}, put<int>, x, 1);
  GraphExec exec = g.instantiate(place());
  node.set_attribute(window(x.data(), sizeof(int)));
  CHECK(step(exec, g).route == Route::rebuilt);
  CHECK(driver_value(g, cudaLaunchAttributeAccessPolicyWindow).accessPolicyWindow.base_ptr == x.data());
  node.set_arg(1, 2);
  CHECK(step(exec, g).route == Route::patched);
  CHECK(first_of(x) == 2);
  node.set_attribute(carveout(50));
  CHECK(driver_value(g, cudaLaunchAttributePreferredSharedMemoryCarveout).sharedMemCarveout == 50);

  SKIP_IF(!has_clusters(), "the device has no clusters");
  node.set_attribute(cluster(2));
  node.set_attribute(untidy(cudaLaunchAttributeMemSyncDomain, cudaLaunchMemSyncDomainRemote));
  CHECK(driver_value(g, cudaLaunchAttributeClusterDimension).clusterDim.x == 2);
  CHECK(driver_value(g, cudaLaunchAttributeMemSyncDomain).memSyncDomain == cudaLaunchMemSyncDomainRemote);
  CHECK(step(exec, g).route == Route::rebuilt);
}
