#include "cuda/read_node.hpp"

#include <algorithm>

#include "cuda/kernel_launch.hpp"
#include "runtime/event_state.hpp"
#include "support/demangle.hpp"
#include "support/fail.hpp"

namespace cudag::detail {
namespace {

/// A kernel that was found in a driver graph. Whoever launched it keeps its module loaded.
class CapturedFunction final : public Function {
 public:
  CapturedFunction(CUfunction handle, int device)
      : handle_{handle}, device_{device}, layout_{parameters_of(handle)} {
    parameters = layout_;
    const char* mangled = nullptr;
    cu::FuncGetName(&mangled, handle);
    mangled_ = mangled;
  }

  [[nodiscard]] std::string name() const override { return symbol_name(mangled_.c_str()); }

  // The name is compared too, since a module that was unloaded leaves its addresses to the next.
  [[nodiscard]] bool same_as(const Resource& other) const override {
    if (typeid(other) != typeid(CapturedFunction)) return false;
    const auto& peer = static_cast<const CapturedFunction&>(other);
    return handle_ == peer.handle_ && mangled_ == peer.mangled_;
  }

 private:
  [[nodiscard]] CUfunction find(int device) const override {
    if (device != device_)
      fail(Errc::unsupported, "it was captured on device ", device_, ", and cannot run on device ", device);
    return handle_;
  }

  CUfunction handle_;
  int device_;
  std::vector<Parameter> layout_;
  std::string mangled_;
};

class CapturedCallable final : public HostCallable {
 public:
  explicit CapturedCallable(const CUDA_HOST_NODE_PARAMS& params) noexcept : params_{params} {}
  void call() const override { params_.fn(params_.userData); }
  [[nodiscard]] bool same_as(const Resource& other) const override {
    const auto* peer = dynamic_cast<const CapturedCallable*>(&other);
    return peer != nullptr && params_.fn == peer->params_.fn && params_.userData == peer->params_.userData;
  }

 private:
  CUDA_HOST_NODE_PARAMS params_;
};

[[noreturn]] void refuse_kind(const char* what) {
  fail(Errc::unsupported, "the graph has ", what, ", which cudag cannot read");
}

Op with_subject(NodeKind kind, ResourcePtr subject) {
  Op op{kind};
  op.subject = std::move(subject);
  return op;
}

/// The block of a kernel whose arguments were passed as one.
std::span<const std::byte> packed_arguments(void** extra) {
  const void* block = nullptr;
  std::size_t bytes = 0;
  for (; extra != nullptr && *extra != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) block = extra[1];
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) bytes = *static_cast<const std::size_t*>(extra[1]);
  }
  return {static_cast<const std::byte*>(block), bytes};
}

Region region_of(CUdeviceptr start, std::size_t width, std::size_t height, std::size_t depth, std::size_t row,
                 std::size_t slice_rows) {
  if (height * depth <= 1) return {pointer(start), width * height * depth, {}};
  row = std::max(row, width);
  const Pitch rows{width, height, depth, row, row * (depth > 1 ? std::max(slice_rows, height) : height)};
  return {pointer(start), extent(rows), rows};
}

}  // namespace

CUgraph NodeReader::read(CUgraphNode node, std::vector<Op>& ops) {
  CUgraphNodeType type{};
  cu::GraphNodeGetType(node, &type);
  CUgraph child = nullptr;
  CUevent event = nullptr;
  CUDA_HOST_NODE_PARAMS host{};
  switch (type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
      ops.push_back(kernel(node));
      break;
    case CU_GRAPH_NODE_TYPE_MEMCPY:
      ops.push_back(copy(node));
      break;
    case CU_GRAPH_NODE_TYPE_MEMSET:
      ops.push_back(fill(node));
      break;
    case CU_GRAPH_NODE_TYPE_HOST:
      cu::GraphHostNodeGetParams(node, &host);
      ops.push_back(with_subject(NodeKind::host, std::make_shared<CapturedCallable>(host)));
      break;
    case CU_GRAPH_NODE_TYPE_GRAPH:
      cu::GraphChildGraphNodeGetGraph(node, &child);
      ops.emplace_back(NodeKind::child);
      break;
    case CU_GRAPH_NODE_TYPE_EMPTY:
      ops.emplace_back(NodeKind::empty);
      break;
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
      cu::GraphEventWaitNodeGetEvent(node, &event);
      ops.push_back(with_subject(NodeKind::wait, std::make_shared<EventState>(event, device_)));
      break;
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
      cu::GraphEventRecordNodeGetEvent(node, &event);
      ops.push_back(with_subject(NodeKind::record, std::make_shared<EventState>(event, device_)));
      break;
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
      ops.push_back(allocation(node));
      break;
    case CU_GRAPH_NODE_TYPE_MEM_FREE:
      ops.push_back(free(node));
      break;
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP:
      memory_operations(node, ops);
      break;
    case CU_GRAPH_NODE_TYPE_CONDITIONAL:
      refuse_kind("a conditional node");
    case CU_GRAPH_NODE_TYPE_EXT_SEMAS_SIGNAL:
    case CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT:
      refuse_kind("an external semaphore node");
    default:
      refuse_kind(text("a node of type ", static_cast<int>(type)).c_str());
  }
  return child;
}

Op NodeReader::kernel(CUgraphNode node) {
  auto params = zeroed<CUDA_KERNEL_NODE_PARAMS>();
  cu::GraphKernelNodeGetParams(node, &params);
  if (params.func == nullptr) cu::KernelGetFunction(&params.func, params.kern);
  ResourcePtr& function = functions_[params.func];
  if (!function) function = std::make_shared<CapturedFunction>(params.func, device_);

  const std::span<const Parameter> parameters = as<Routine>(function).parameters;
  Op op{NodeKind::kernel, launch_fields_bytes + end_of(parameters)};
  op.subject = function;
  const std::span<const std::byte> packed = packed_arguments(params.extra);
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const Parameter& parameter = parameters[i];
    const Site site{launch_fields_bytes + parameter.offset, static_cast<std::uint16_t>(i)};
    if (params.kernelParams != nullptr) {
      std::memcpy(op.fields.data() + site.position, params.kernelParams[i], parameter.size);
    } else if (parameter.offset < packed.size()) {
      std::copy_n(packed.data() + parameter.offset,
                  std::min<std::size_t>(parameter.size, packed.size() - parameter.offset),
                  op.fields.data() + site.position);
    }
    placeholders_.scan(op, site, parameter.size);
  }
  read_attributes(node, op, params);
  return op;
}

void NodeReader::read_attributes(CUgraphNode node, Op& op, const CUDA_KERNEL_NODE_PARAMS& params) const {
  const auto get = [node](CUlaunchAttributeID id) {
    auto value = zeroed<CUlaunchAttributeValue>();
    cu::GraphKernelNodeGetAttribute(node, id, &value);
    return value;
  };
  std::shared_ptr<NativeAttributes> others;
  const auto keep_if = [&](CUlaunchAttributeID id, const auto& is_set) {
    const CUlaunchAttributeValue value = get(id);
    if (!is_set(value)) return;
    if (!others) others = std::make_shared<NativeAttributes>();
    others->values.emplace_back(id, value);
  };

  LaunchFields fields{.grid = {params.gridDimX, params.gridDimY, params.gridDimZ},
                      .block = {params.blockDimX, params.blockDimY, params.blockDimZ},
                      .shared_bytes = params.sharedMemBytes,
                      .priority = get(CU_LAUNCH_ATTRIBUTE_PRIORITY).priority};
  if (get(CU_LAUNCH_ATTRIBUTE_COOPERATIVE).cooperative != 0) fields.flags = LaunchFields::cooperative;
  if (get(CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE).deviceUpdatableKernelNode.deviceUpdatable != 0) {
    refuse_kind("a kernel node that another kernel updates");
  }
  keep_if(CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW,
          [](const auto& value) { return value.accessPolicyWindow.num_bytes != 0; });
  keep_if(CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
          [](const auto& value) { return value.sharedMemCarveout != 0; });
  if (const int major = limits_of(device_).major; major >= 9) {
    keep_if(CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN,
            [](const auto& value) { return value.memSyncDomain != CU_LAUNCH_MEM_SYNC_DOMAIN_DEFAULT; });
    keep_if(CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP, [](const auto& value) {
      return value.memSyncDomainMap.default_ != 0 || value.memSyncDomainMap.remote != 1;
    });
    const CUlaunchAttributeValue cluster = get(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
    if (const auto size = cluster.clusterDim; size.x != 0) {
      fields.cluster = {static_cast<std::uint8_t>(size.x), static_cast<std::uint8_t>(size.y),
                        static_cast<std::uint8_t>(size.z)};
      // A kernel can tell a cluster of one block from none, and LaunchConfig cannot.
      if (size.x * size.y * size.z == 1)
        keep_if(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, [](const auto&) { return true; });
      keep_if(CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE, [](const auto& value) {
        return value.clusterSchedulingPolicyPreference == CU_CLUSTER_SCHEDULING_POLICY_LOAD_BALANCING;
      });
      if (major >= 10) {
        keep_if(CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION,
                [](const auto& value) { return value.preferredClusterDim.x != 0; });
      }
    }
  }
  store(op.fields.data(), fields);
  if (others) op.bindings.push_back({.source = std::move(others), .form = Binding::Form::object});
}

Op NodeReader::copy(CUgraphNode node) {
  auto copy = zeroed<CUDA_MEMCPY3D>();
  cu::GraphMemcpyNodeGetParams(node, &copy);
  if (copy.srcMemoryType == CU_MEMORYTYPE_ARRAY || copy.dstMemoryType == CU_MEMORYTYPE_ARRAY)
    refuse_kind("a copy to or from a CUDA array");
  const CUdeviceptr from =
      (copy.srcMemoryType == CU_MEMORYTYPE_HOST ? address(copy.srcHost) : copy.srcDevice) +
      (copy.srcZ * copy.srcHeight + copy.srcY) * copy.srcPitch + copy.srcXInBytes;
  const CUdeviceptr to = (copy.dstMemoryType == CU_MEMORYTYPE_HOST ? address(copy.dstHost) : copy.dstDevice) +
                         (copy.dstZ * copy.dstHeight + copy.dstY) * copy.dstPitch + copy.dstXInBytes;
  Op op{NodeKind::copy, 2 * sizeof(Region)};
  const auto add = [&](Site site, const Region& region) {
    store(op.fields.data() + site.position, region);
    placeholders_.scan_operand(op, site, region.bytes);
  };
  add(target_site, region_of(to, copy.WidthInBytes, copy.Height, copy.Depth, copy.dstPitch, copy.dstHeight));
  add(source_site,
      region_of(from, copy.WidthInBytes, copy.Height, copy.Depth, copy.srcPitch, copy.srcHeight));
  return op;
}

Op NodeReader::valued(NodeKind kind, const Region& region, const void* value, std::size_t bytes,
                      Access access) {
  Op op{kind, sizeof(Region) + bytes + (kind == NodeKind::wait_value ? sizeof(WaitUntil) : 0)};
  store(op.fields.data(), region);
  std::memcpy(op.fields.data() + source_site.position, value, bytes);
  placeholders_.scan_operand(op, {target_site.position, target_site.argument, access}, region.bytes);
  placeholders_.scan(op, source_site, bytes);
  return op;
}

Op NodeReader::fill(CUgraphNode node) {
  auto fill = zeroed<CUDA_MEMSET_NODE_PARAMS>();
  cu::GraphMemsetNodeGetParams(node, &fill);
  return valued(NodeKind::fill,
                region_of(fill.dst, fill.width * fill.elementSize, fill.height, 1, fill.pitch, 0),
                &fill.value, fill.elementSize, Access::write);
}

Op NodeReader::allocation(CUgraphNode node) {
  auto params = zeroed<CUDA_MEM_ALLOC_NODE_PARAMS>();
  cu::GraphMemAllocNodeGetParams(node, &params);
  auto symbol = std::make_shared<Allocation>();
  symbol->captured_address = params.dptr;
  Op op{NodeKind::alloc, sizeof params.bytesize};
  op.subject = std::move(symbol);
  if (params.poolProps.location.id != device_)
    op.device = static_cast<std::int16_t>(params.poolProps.location.id);
  store(op.fields.data(), params.bytesize);
  placeholders_.add_allocation(op.subject, params.bytesize);
  return op;
}

Op NodeReader::free(CUgraphNode node) {
  CUdeviceptr memory = 0;
  cu::GraphMemFreeNodeGetParams(node, &memory);
  ResourcePtr symbol = placeholders_.remove_allocation(memory);
  if (!symbol) refuse_kind("a free node for memory that another graph allocates");
  return with_subject(NodeKind::free, std::move(symbol));
}

void NodeReader::memory_operations(CUgraphNode node, std::vector<Op>& ops) {
  auto batch = zeroed<CUDA_BATCH_MEM_OP_NODE_PARAMS>();
  cu::GraphBatchMemOpNodeGetParams(node, &batch);
  for (const CUstreamBatchMemOpParams& operation : std::span{batch.paramArray, batch.count}) {
    const CUstreamBatchMemOpType type = operation.operation;
    const bool wide = type == CU_STREAM_MEM_OP_WAIT_VALUE_64 || type == CU_STREAM_MEM_OP_WRITE_VALUE_64;
    const std::size_t bytes = wide ? sizeof(std::uint64_t) : sizeof(std::uint32_t);
    if (type == CU_STREAM_MEM_OP_WRITE_VALUE_32 || type == CU_STREAM_MEM_OP_WRITE_VALUE_64) {
      const auto& write = operation.writeValue;
      ops.push_back(valued(NodeKind::write_value, {pointer(write.address), bytes, {}}, &write.value64, bytes,
                           Access::write));
    } else if ((type == CU_STREAM_MEM_OP_WAIT_VALUE_32 || wide) &&
               operation.waitValue.flags <= CU_STREAM_WAIT_VALUE_NOR) {
      const auto& wait = operation.waitValue;
      Op& op = ops.emplace_back(valued(NodeKind::wait_value, {pointer(wait.address), bytes, {}},
                                       &wait.value64, bytes, Access::read));
      store(op.fields.end() - sizeof(WaitUntil), static_cast<WaitUntil>(wait.flags));
    } else {
      refuse_kind("a memory barrier or flush operation");
    }
  }
  if (ops.empty()) ops.emplace_back(NodeKind::empty);
}

}  // namespace cudag::detail
