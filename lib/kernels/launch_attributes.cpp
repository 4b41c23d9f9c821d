#include "kernels/launch_attributes.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <cudag/device.hpp>

#include "support/fail.hpp"

namespace cudag::detail {
namespace {

using AttributeValue = cudaLaunchAttributeValue;

/// A launch attribute that a kernel node can hold.
struct AttributeRule {
  int id;
  const char* name;
  std::size_t bytes = sizeof(int);  ///< How many bytes of the value are used.
  int major = 0;                    ///< The first compute capability that has it.
  unsigned most = UINT32_MAX;       ///< The limit of a value that is one number.
};

/// Every driver that cudag runs on knows the attributes up to this one.
constexpr int last_common_attribute = cudaLaunchAttributePreferredSharedMemoryCarveout;
constexpr std::size_t window_bytes = offsetof(cudaAccessPolicyWindow, missProp) + sizeof(cudaAccessProperty);

/// To support a new attribute whose default is zero, add a row here, in the order of the ids.
constexpr auto attribute_rules = std::to_array<AttributeRule>({
    {cudaLaunchAttributeAccessPolicyWindow, "AccessPolicyWindow", window_bytes},
    {cudaLaunchAttributeCooperative, "Cooperative"},
    {cudaLaunchAttributeClusterDimension, "ClusterDimension", sizeof(dim3), 9},
    {cudaLaunchAttributeClusterSchedulingPolicyPreference, "ClusterSchedulingPolicyPreference", sizeof(int),
     9, cudaClusterSchedulingPolicyLoadBalancing},
    {cudaLaunchAttributePriority, "Priority"},
    {cudaLaunchAttributeMemSyncDomainMap, "MemSyncDomainMap", sizeof(cudaLaunchMemSyncDomainMap), 9},
    {cudaLaunchAttributeMemSyncDomain, "MemSyncDomain", sizeof(int), 9, cudaLaunchMemSyncDomainRemote},
    {cudaLaunchAttributePreferredClusterDimension, "PreferredClusterDimension", sizeof(dim3), 10},
    {cudaLaunchAttributePreferredSharedMemoryCarveout, "PreferredSharedMemoryCarveout", sizeof(int), 0, 100},
    {16, "NvlinkUtilCentricScheduling", sizeof(int), 0, 1},  // From CUDA 13 on.
});

constexpr auto refused_attributes = std::to_array<std::pair<int, const char*>>({
    {cudaLaunchAttributeSynchronizationPolicy, "SynchronizationPolicy is for streams only"},
    {cudaLaunchAttributeProgrammaticStreamSerialization,
     "ProgrammaticStreamSerialization is an edge in a graph: set LaunchConfig::programmatic, or use "
     "EdgeKind::programmatic"},
    {cudaLaunchAttributeProgrammaticEvent,
     "ProgrammaticEvent is an edge in a graph: use EdgeKind::programmatic"},
    {cudaLaunchAttributeLaunchCompletionEvent,
     "LaunchCompletionEvent is an edge in a graph: use EdgeKind::launch_completion"},
    {cudaLaunchAttributeDeviceUpdatableKernelNode,
     "DeviceUpdatableKernelNode belongs to the exec: use ExecOptions::device_patching"},
});

/// An attribute that only a newer driver knows gets a rule without a name, and its whole value is kept.
AttributeRule rule_for(int id) noexcept {
  const auto* rule = std::ranges::find(attribute_rules, id, &AttributeRule::id);
  return rule != attribute_rules.end() ? *rule : AttributeRule{id, nullptr, sizeof(AttributeValue)};
}

std::string attribute_name(int id) {
  const char* name = rule_for(id).name;
  return name != nullptr ? text("cudaLaunchAttribute", name) : text("launch attribute ", id);
}

bool is_default(int id, const AttributeValue& value) noexcept {
  if (id == cudaLaunchAttributeAccessPolicyWindow) return value.accessPolicyWindow.num_bytes == 0;
  if (id == cudaLaunchAttributeMemSyncDomainMap)
    return value.memSyncDomainMap.default_ == 0 && value.memSyncDomainMap.remote == 1;
  if (id == cudaLaunchAttributePreferredSharedMemoryCarveout && value.sharedMemCarveout == UINT32_MAX)
    return true;
  return std::all_of(value.pad, value.pad + rule_for(id).bytes, [](char byte) { return byte == 0; });
}

bool is_valid_window(const cudaAccessPolicyWindow& window) noexcept {
  const auto number = [](const cudaAccessProperty& property) { return std::bit_cast<unsigned>(property); };
  return window.base_ptr != nullptr && window.hitRatio >= 0 && window.hitRatio <= 1 &&
         number(window.hitProp) <= cudaAccessPropertyPersisting &&
         number(window.missProp) <= cudaAccessPropertyStreaming;
}

template <class T>
cudaLaunchAttribute make_attribute(int id, const T& value) noexcept {
  cudaLaunchAttribute attribute{};
  std::memcpy(&attribute.id, &id, sizeof id);
  std::memcpy(&attribute.val, &value, sizeof value);
  return attribute;
}

}  // namespace

bool NativeAttributes::same_as(const Resource& other) const {
  const auto* peer = dynamic_cast<const NativeAttributes*>(&other);
  return peer != nullptr && green_context == peer->green_context &&
         std::ranges::equal(values, peer->values, [](const auto& a, const auto& b) {
           return a.first == b.first && std::ranges::equal(a.second.pad, b.second.pad);
         });
}

void NativeAttributes::set(int id, const AttributeValue& value, LaunchConfig& config) {
  values.erase(id);
  if (id == cudaLaunchAttributeCooperative) {
    config.cooperative = value.cooperative != 0;
  } else if (id == cudaLaunchAttributePriority) {
    config.priority = value.priority;
  } else {
    const bool off = is_default(id, value);
    if (id == cudaLaunchAttributeClusterDimension) {
      config.cluster = off ? Dim{} : Dim{value.clusterDim.x, value.clusterDim.y, value.clusterDim.z};
      // A kernel can tell a cluster of one block from none, and LaunchConfig cannot.
      if (config.cluster != Dim{}) return;
    }
    if (!off) std::memcpy(&values[id], &value, rule_for(id).bytes);
  }
}

int checked_id(const cudaLaunchAttribute& attribute) {
  const auto id = std::bit_cast<int>(attribute.id);
  for (const auto& [refused, reason] : refused_attributes) {
    if (id == refused) fail(Errc::bad_argument, "cudaLaunchAttribute", reason);
  }
  const AttributeRule rule = rule_for(id);
  if (rule.name == nullptr)
    fail(Errc::bad_argument, "there is no ", attribute_name(id), " for a kernel node");
  const AttributeValue& value = attribute.val;
  if (is_default(id, value)) return id;
  if (const auto number = load<unsigned>(reinterpret_cast<const std::byte*>(&value)); number > rule.most)
    fail(Errc::bad_argument, attribute_name(id), " is ", number, ", and takes 0 to ", rule.most);
  if (id == cudaLaunchAttributeAccessPolicyWindow && !is_valid_window(value.accessPolicyWindow)) {
    fail(Errc::bad_argument, attribute_name(id),
         " needs an address, a hit ratio of 0 to 1, and access properties of which only that of hits may "
         "persist");
  }
  if (rule.bytes == sizeof(dim3) &&
      std::min({value.clusterDim.x, value.clusterDim.y, value.clusterDim.z}) == 0)
    fail(Errc::bad_argument, attribute_name(id),
         " has a size of zero: only all three can be, which clears it");
  return id;
}

std::vector<cudaLaunchAttribute> attributes_of(const Work& kernel) {
  std::vector<cudaLaunchAttribute> all;
  const auto fields = load<LaunchFields>(kernel.fields);
  const Dim cluster{fields.cluster[0], fields.cluster[1], fields.cluster[2]};
  if (cluster != Dim{}) all.push_back(make_attribute(cudaLaunchAttributeClusterDimension, cluster));
  if ((fields.flags & LaunchFields::cooperative) != 0)
    all.push_back(make_attribute(cudaLaunchAttributeCooperative, 1));
  if (fields.priority != 0) all.push_back(make_attribute(cudaLaunchAttributePriority, fields.priority));
  if (const auto* others = NativeAttributes::of(*kernel.op)) {
    for (const auto& [id, value] : others->values) all.push_back(make_attribute(id, value));
  }
  return all;
}

std::vector<int> readable_attributes(CUgraphNode node, int device) {
  static const auto& later = *new std::vector<int>{[node] {
    constexpr int last = 31;
    std::vector<int> ids;
    for (int id = last_common_attribute + 1; id <= last; ++id) {
      CUlaunchAttributeValue value{};
      if (cu::GraphKernelNodeGetAttribute.attempt(node, std::bit_cast<CUlaunchAttributeID>(id), &value) ==
          CUDA_SUCCESS)
        ids.push_back(id);
    }
    return ids;
  }()};
  const int major = Device{device}.compute_capability().major;
  std::vector<int> ids;
  ids.reserve(attribute_rules.size() + later.size());
  for (const AttributeRule& rule : attribute_rules) {
    if (rule.id <= last_common_attribute && rule.major <= major) ids.push_back(rule.id);
  }
  ids.insert(ids.end(), later.begin(), later.end());
  return ids;
}

AttributeValue read_attribute(CUgraphNode node, int id) {
  CUlaunchAttributeValue value{};
  cu::GraphKernelNodeGetAttribute(node, std::bit_cast<CUlaunchAttributeID>(id), &value);
  return std::bit_cast<AttributeValue>(value);
}

std::size_t write_attributes(CUgraphNode node, const Work& kernel, int device) {
  const std::vector<cudaLaunchAttribute> all = attributes_of(kernel);
  for (const cudaLaunchAttribute& attribute : all) {
    const auto id = std::bit_cast<int>(attribute.id);
    if (const int major = rule_for(id).major; major > Device{device}.compute_capability().major) {
      fail(Errc::unsupported, attribute_name(id), " needs compute capability ", major, ".0, which device ",
           device, " lacks");
    }
    const auto native = std::bit_cast<CUlaunchAttribute>(attribute);
    blaming([id] { return attribute_name(id); },
            [&] { cu::GraphKernelNodeSetAttribute(node, native.id, &native.value); });
  }
  return all.size();
}

}  // namespace cudag::detail
