#include "capture/read_node.hpp"

#include <algorithm>
#include <cudag/detail/callable.hpp>

#include "driver/event_state.hpp"
#include "driver/owned_graph.hpp"
#include "kernels/function.hpp"
#include "kernels/launch_attributes.hpp"
#include "kinds/fields.hpp"
#include "memory/memory.hpp"
#include "support/fail.hpp"
#include "support/wording.hpp"

namespace cudag::detail {
namespace {

class CapturedCallable final : public HostCallable {
 public:
  explicit CapturedCallable(const CUDA_HOST_NODE_PARAMS& params) noexcept : params_{params} {}
  void call(const Work& /*arguments*/) const override { params_.fn(params_.userData); }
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

/// Reads the launch configuration and attributes of `node` into `op`, which already has its kernel.
/// `green_context` may be null. `device` must be current.
void read_launch(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS& params, int device, CUcontext green_context,
                 const Placeholders& placeholders, Op& op) {
  LaunchConfig config{{params.gridDimX, params.gridDimY, params.gridDimZ},
                      {params.blockDimX, params.blockDimY, params.blockDimZ}};
  if (read_attribute(node, cudaLaunchAttributeDeviceUpdatableKernelNode)
          .deviceUpdatableKernelNode.deviceUpdatable != 0)
    refuse_kind("a kernel node that another kernel updates");
  NativeAttributes others;
  others.green_context = green_context;
  bool in_clusters = false;
  for (const int id : readable_attributes(node, device)) {
    if (id == cudaLaunchAttributePreferredClusterDimension && !in_clusters) continue;
    const cudaLaunchAttributeValue value = read_attribute(node, id);
    if (id == cudaLaunchAttributeAccessPolicyWindow && value.accessPolicyWindow.num_bytes != 0 &&
        placeholders.moves(address(value.accessPolicyWindow.base_ptr))) {
      fail(Errc::unsupported,
           "its access policy window lies in a Param's buffer or in graph memory, and cannot be ",
           "relocated with it: use a Buffer, or pass the Param to stream_task");
    }
    if (id == cudaLaunchAttributeClusterDimension) {
      in_clusters = value.clusterDim.x != 0;
      if (!in_clusters) continue;
      // A cluster size from `__block_size__` belongs to the kernel, and the grid need not be a
      // multiple of it.
      const LoadedFunction& function = as<Function>(op.subject).on(device);
      const Dim launched{value.clusterDim.x, value.clusterDim.y, value.clusterDim.z};
      if (function.required_cluster.volume() != 0 && launched != function.required_cluster)
        refuse_kind("a kernel whose required cluster size was set anew after its launch");
      if (!function.cluster_must_be_set && function.required_cluster.volume() != 0) continue;
    }
    // Stream capture reports the policy "spread" for every kernel that set no policy.
    if (id == cudaLaunchAttributeClusterSchedulingPolicyPreference && !in_clusters &&
        value.clusterSchedulingPolicyPreference == cudaClusterSchedulingPolicySpread)
      continue;
    others.set(id, value, config);
  }
  const auto narrow = [](unsigned size) { return static_cast<std::uint8_t>(size); };
  const std::array cluster{narrow(config.cluster.x), narrow(config.cluster.y), narrow(config.cluster.z)};
  const std::uint8_t flags = config.cooperative ? LaunchFields::cooperative : 0;
  store(op.fields.data(),
        LaunchFields{config.grid, config.block, params.sharedMemBytes, cluster, flags, config.priority});
  if (!others.empty()) op.bindings.push_back(std::move(others).bound());
}

/// One side of the driver's description of a copy.
struct NativeSide {
  CUmemorytype type;
  const void* host;
  CUdeviceptr device;
  CUarray array;
  std::size_t x;
  std::size_t y;
  std::size_t z;
  std::size_t pitch;
  std::size_t height;
};

Region region_of(CUdeviceptr start, std::size_t width, std::size_t height, std::size_t depth, std::size_t row,
                 std::size_t slice_rows) {
  if (height * depth <= 1) return {pointer(start), width * height * depth, {}};
  row = std::max(row, width);
  const Pitch rows{width, height, depth, row, row * (depth > 1 ? std::max(slice_rows, height) : height)};
  return {pointer(start), extent(rows), rows};
}

}  // namespace

std::span<const std::byte> packed_arguments(void** extra) {
  const void* block = nullptr;
  std::size_t bytes = 0;
  for (; extra != nullptr && *extra != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) block = extra[1];
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) bytes = *static_cast<const std::size_t*>(extra[1]);
  }
  return {static_cast<const std::byte*>(block), bytes};
}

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
      check_later_fields(node);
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
      check_later_fields(node);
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

NodeReader::Place NodeReader::place_of(CUcontext context) {
  if (context == nullptr || context == context_of(device_)) return {device_, nullptr};
  if (const auto known = places_.find(context); known != places_.end()) return known->second;
  Place place{device_of(context), nullptr};
  if (context != context_of(place.device)) {
    const ContextScope scope{context};
    CUgreenCtx green = nullptr;
    cu::StreamGetGreenCtx(make_stream().get(), &green);
    if (green == nullptr)
      refuse_kind("work of a context that is neither a device's primary one nor a green one");
    place.green_context = context;
  }
  return places_[context] = place;
}

void NodeReader::put_on(int device, Op& op) const noexcept {
  if (device != device_) op.device = static_cast<std::int16_t>(device);
}

/// Refuses host and record nodes that use fields which only `cuGraphNodeGetParams` (CUDA 13.2) reports.
void NodeReader::check_later_fields(CUgraphNode node) const {
  constexpr int version = 13020;
  static constinit EntryPoint<CUresult (*)(CUgraphNode, CUgraphNodeParams*)> get{"cuGraphNodeGetParams",
                                                                                 version};
  int present = 0;
  cu::DriverGetVersion(&present);
  if (present < version) return;
  auto params = zeroed<CUgraphNodeParams>();
  get(node, &params);
  // A host node has its function, its data, a mode and a context. A record node has its event and a context.
  const auto words = load<std::array<std::uintptr_t, 4>>(reinterpret_cast<const std::byte*>(&params.host));
  const bool on_host = params.type == CU_GRAPH_NODE_TYPE_HOST;
  if (on_host && static_cast<unsigned>(words[2]) != 0) refuse_kind("a host node that spins while it waits");
  if (const std::uintptr_t context = words[on_host ? 3 : 1];
      context != 0 && context != address(context_of(device_)))
    refuse_kind("a host or record node of another context");
}

Op NodeReader::kernel(CUgraphNode node) {
  auto params = zeroed<CUDA_KERNEL_NODE_PARAMS>();
  cu::GraphKernelNodeGetParams(node, &params);
  const Place place = place_of(params.ctx);
  std::optional<ContextScope> elsewhere;
  if (place.device != device_) elsewhere.emplace(place.device);
  if (params.func == nullptr) cu::KernelGetFunction(&params.func, params.kern);
  const ResourcePtr& function = functions_.of(params.func, place.device);

  const std::span<const Parameter> parameters = as<Routine>(function).parameters;
  Op op{NodeKind::kernel, launch_fields_bytes + end_of(parameters)};
  op.subject = function;
  put_on(place.device, op);
  const auto label = [&] { return text("the kernel ", brief_signature(as<Routine>(function).name())); };
  const std::span<const std::byte> packed = packed_arguments(params.extra);
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const Parameter& parameter = parameters[i];
    const Site site{launch_fields_bytes + parameter.offset, static_cast<std::uint16_t>(i),
                    parameter.access()};
    if (params.kernelParams != nullptr) {
      std::memcpy(op.fields.data() + site.position, params.kernelParams[i], parameter.size);
    } else if (parameter.offset < packed.size()) {
      std::copy_n(packed.data() + parameter.offset,
                  std::min<std::size_t>(parameter.size, packed.size() - parameter.offset),
                  op.fields.data() + site.position);
    }
    blaming([&] { return text("argument ", i, " of ", label()); },
            [&] { placeholders_.scan(op, site, parameter.size); });
  }
  blaming(label, [&] { read_launch(node, params, place.device, place.green_context, placeholders_, op); });
  return op;
}

Op NodeReader::copy(CUgraphNode node) {
  auto copy = zeroed<CUDA_MEMCPY3D>();
  cu::GraphMemcpyNodeGetParams(node, &copy);
  Op op{NodeKind::copy, 2 * sizeof(Region)};
  const auto add = [&](Site site, const NativeSide& side) {
    const bool array = side.type == CU_MEMORYTYPE_ARRAY;
    const CUdeviceptr start = (side.type == CU_MEMORYTYPE_HOST ? address(side.host) : side.device) +
                              (side.z * side.height + side.y) * side.pitch + side.x;
    Region region = region_of(start, copy.WidthInBytes, copy.Height, copy.Depth, side.pitch, side.height);
    if (array) region = region_of(0, copy.WidthInBytes, copy.Height, copy.Depth, 0, 0);
    store(op.fields.data() + site.position, region);
    if (array) {
      op.bindings.push_back({std::make_shared<ArrayOperand>(side.array, side.x, side.y, side.z), 0, 0,
                             site.position, site.argument, Binding::Form::object});
      return;
    }
    blaming([] { return "a copy"; }, [&] { placeholders_.scan_operand(op, site, region.bytes); });
    if (site.access == Access::read)
      placeholders_.note_source({region.data, is_pitched(region) ? region.pitch.width : region.bytes});
  };
  add(target_site, {copy.dstMemoryType, copy.dstHost, copy.dstDevice, copy.dstArray, copy.dstXInBytes,
                    copy.dstY, copy.dstZ, copy.dstPitch, copy.dstHeight});
  add(source_site, {copy.srcMemoryType, copy.srcHost, copy.srcDevice, copy.srcArray, copy.srcXInBytes,
                    copy.srcY, copy.srcZ, copy.srcPitch, copy.srcHeight});
  return op;
}

Op NodeReader::valued(NodeKind kind, const Region& region, const void* value, std::size_t bytes,
                      Access access) {
  Op op{kind, sizeof(Region) + bytes + (kind == NodeKind::wait_value ? sizeof(WaitUntil) : 0)};
  store(op.fields.data(), region);
  std::memcpy(op.fields.data() + source_site.position, value, bytes);
  blaming([kind] { return text("a ", to_string(kind)); },
          [&] {
            placeholders_.scan_operand(op, {target_site.position, target_site.argument, access},
                                       region.bytes);
            placeholders_.scan(op, source_site, bytes);
          });
  return op;
}

Op NodeReader::fill(CUgraphNode node) {
  auto fill = zeroed<CUDA_MEMSET_NODE_PARAMS>();
  cu::GraphMemsetNodeGetParams(node, &fill);
  Op op = valued(NodeKind::fill,
                 region_of(fill.dst, fill.width * fill.elementSize, fill.height, 1, fill.pitch, 0),
                 &fill.value, fill.elementSize, Access::write);
  // The driver does not tell a fill's context, and only the memory's own device is sure to reach it.
  if (device_count() > 1 && !op.symbolic() && memory_type_of(pointer(fill.dst)) == Memory::Type::device)
    put_on(pointer_attribute<int>(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, pointer(fill.dst)), op);
  return op;
}

Op NodeReader::allocation(CUgraphNode node) {
  auto params = zeroed<CUDA_MEM_ALLOC_NODE_PARAMS>();
  cu::GraphMemAllocNodeGetParams(node, &params);
  auto symbol = std::make_shared<Allocation>();
  symbol->captured_address = params.dptr;
  const CUmemPoolProps& properties = params.poolProps;
  const bool on_device = properties.location.type == CU_MEM_LOCATION_TYPE_DEVICE;
  const std::span peers{params.accessDescs, params.accessDescCount};
  auto usual = zeroed<CUmemPoolProps>();
  usual.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  usual.location = properties.location;
  const auto is_owner = [&](const CUmemAccessDesc& peer) {
    return peer.location.type == CU_MEM_LOCATION_TYPE_DEVICE && peer.location.id == properties.location.id;
  };
  const bool plain = on_device && std::ranges::all_of(peers, is_owner) &&
                     std::memcmp(&usual, &properties, sizeof usual) == 0;
  Op op{NodeKind::alloc, sizeof params.bytesize + (plain ? 0 : sizeof properties + peers.size_bytes())};
  op.subject = std::move(symbol);
  if (on_device) put_on(properties.location.id, op);
  store(op.fields.data(), params.bytesize);
  if (!plain) {
    store(op.fields.data() + sizeof params.bytesize, properties);
    std::ranges::copy(std::as_bytes(peers), op.fields.end() - peers.size_bytes());
  }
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
  if (batch.flags != 0) refuse_kind(text("memory operations with flags ", batch.flags).c_str());
  for (const CUstreamBatchMemOpParams& operation : std::span{batch.paramArray, batch.count}) {
    const CUstreamBatchMemOpType type = operation.operation;
    const bool wide = type == CU_STREAM_MEM_OP_WAIT_VALUE_64 || type == CU_STREAM_MEM_OP_WRITE_VALUE_64;
    const std::size_t bytes = wide ? sizeof(std::uint64_t) : sizeof(std::uint32_t);
    if (type == CU_STREAM_MEM_OP_WRITE_VALUE_32 || type == CU_STREAM_MEM_OP_WRITE_VALUE_64) {
      const auto& write = operation.writeValue;
      // A barrier that was not asked for does no harm.
      if (write.flags > CU_STREAM_WRITE_VALUE_NO_MEMORY_BARRIER)
        refuse_kind(text("a write with flags ", write.flags).c_str());
      ops.push_back(valued(NodeKind::write_value, {pointer(write.address), bytes, {}}, &write.value64, bytes,
                           Access::write));
    } else if ((type == CU_STREAM_MEM_OP_WAIT_VALUE_32 || wide) &&
               operation.waitValue.flags <= CU_STREAM_WAIT_VALUE_NOR) {
      const auto& wait = operation.waitValue;
      Op& op = ops.emplace_back(valued(NodeKind::wait_value, {pointer(wait.address), bytes, {}},
                                       &wait.value64, bytes, Access::read));
      store(op.fields.end() - sizeof(WaitUntil), static_cast<WaitUntil>(wait.flags));
    } else {
      refuse_kind("a memory barrier, flush or reduction operation");
    }
    put_on(place_of(batch.ctx).device, ops.back());
  }
  if (ops.empty()) ops.emplace_back(NodeKind::empty);
}

}  // namespace cudag::detail
