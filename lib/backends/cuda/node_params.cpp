#include "backends/cuda/node_params.hpp"

#include <algorithm>
#include <bit>
#include <cudag/managed_buffer.hpp>
#include <tuple>

#include "driver/event_state.hpp"
#include "driver/owned_graph.hpp"
#include "memory/memory.hpp"
#include "support/fail.hpp"

namespace cudag::detail {
namespace {

using Reach = DeviceOperand::Kind;

/// Returns the memory type for a copy. `CU_MEMORYTYPE_UNIFIED` normally serves for any pointer, but a device
/// without concurrent managed access refuses it for managed memory.
CUmemorytype memory_tag(const DeviceOperand& operand, int device) {
  if (operand.kind == Reach::array) return CU_MEMORYTYPE_ARRAY;
  const bool apart = operand.kind == Reach::managed && !takes_hints(Device{device});
  return apart ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_UNIFIED;
}

[[noreturn]] void refuse_pageable(const char* where) {
  fail(Errc::unsupported, "it takes pageable host memory, which ", where, " cannot: use a Buffer on Host{}");
}

}  // namespace

CUgraphNodeParams& NodeParams::blank(CUgraphNodeType type) noexcept {
  std::memset(&params_, 0, sizeof params_);
  params_.type = type;
  return params_;
}

CUgraphNodeParams& NodeParams::kernel(const CUDA_KERNEL_NODE_PARAMS& description) noexcept {
  static_assert(sizeof params_.kernel == sizeof description);
  std::memcpy(&blank(CU_GRAPH_NODE_TYPE_KERNEL).kernel, &description, sizeof description);
  return params_;
}

CUgraphNodeParams& NodeParams::host(HostCall* call) noexcept {
  host_params_ = zeroed<CUgraphNodeParams>();
  host_params_.type = CU_GRAPH_NODE_TYPE_HOST;
  host_params_.host.fn = &HostCall::run;
  host_params_.host.userData = call;
  return host_params_;
}

CUgraphNodeParams& NodeParams::on_host(const Work& work) {
  call_ = std::make_unique<HostCall>(work, faults_);
  return host(call_.get());
}

CUgraphNodeParams& NodeParams::describe(const Work& work, Placement place) {
  call_.reset();
  staging_ = Staging::none;
  switch (work.op->kind) {
    case NodeKind::kernel:
      prepare_launch(work, place.device);
      return kernel(launch.describe(as<Function>(work.op->subject).on(place.device), work));
    case NodeKind::copy:
      return copy(work, place);
    case NodeKind::fill:
      return fill(work, place);
    case NodeKind::host:
      return on_host(work);
    case NodeKind::record:
      blank(CU_GRAPH_NODE_TYPE_EVENT_RECORD).eventRecord.event =
          as<EventState>(work.op->subject).to_record_on(place.device);
      return params_;
    case NodeKind::wait:
      blank(CU_GRAPH_NODE_TYPE_WAIT_EVENT).eventWait.event =
          as<EventState>(work.op->subject).on(place.device);
      return params_;
    case NodeKind::write_value:
    case NodeKind::wait_value:
      return memory_operation(work, place.device);
    case NodeKind::prefetch:
      if (target_of(work).bytes > 0 && memory_type_of(target_of(work).data) != Memory::Type::managed) {
        fail(Errc::bad_argument, "only managed memory can be prefetched: use a ManagedBuffer");
      }
      if (destination_of(work).is_device()) check_device(destination_of(work).device().ordinal());
      break;
    case NodeKind::empty:
    // `lower` makes these from the layout.
    case NodeKind::child:
    case NodeKind::task:
    case NodeKind::repeat:
    case NodeKind::alloc:
    case NodeKind::free:
    case NodeKind::if_then:
    case NodeKind::while_loop:
    case NodeKind::switch_on:
      break;
  }
  return blank(CU_GRAPH_NODE_TYPE_EMPTY);
}

CUgraphNodeParams& NodeParams::copy(const Work& work, Placement place) {
  DeviceOperand dst = operand_on(place.device, work, target_site);
  DeviceOperand src = operand_on(place.device, work, source_site);
  const auto either = [&](Reach kind) { return dst.kind == kind || src.kind == kind; };
  if (place.in_body && either(Reach::pageable)) refuse_pageable("a node in a loop or branch");
  if (place.in_body && either(Reach::array)) {
    fail(Errc::unsupported, "it copies a CUDA array, which a node in a loop or branch cannot: move it out");
  }
  if (either(Reach::array)) {
    staging_ = Staging::by_driver;
    return copy_node(dst, src, place.device);
  }
  if (either(Reach::pageable)) {
    if (dst.on_host() && src.on_host()) return on_host(work);
    const bool before = src.kind == Reach::pageable;
    staging_ = before ? Staging::before : Staging::after;
    const Slice between = allocate(Host{}, volume(rows_of(dst.region)));
    const Region middle{between.data, between.bytes, {}};
    const std::array<Region, 2> on_the_host{before ? middle : dst.region, before ? src.region : middle};
    call_ = std::make_unique<HostCall>(Work{work.op, reinterpret_cast<const std::byte*>(on_the_host.data())},
                                       faults_, between.memory);
    (before ? src : dst) = {Reach::pinned, middle};
  }
  // The driver would mistake unmapped addresses for host memory.
  return either(Reach::unmapped) ? transfer_kernel({dst, src, {}}, place.device)
                                 : copy_node(dst, src, place.device);
}

CUgraphNodeParams& NodeParams::copy_node(const DeviceOperand& dst, const DeviceOperand& src, int device) {
  Pitch to = rows_of(dst.region, src.region);
  Pitch from = rows_of(src.region, dst.region);
  // Merge contiguous rows, since the driver can update only a copy of one row.
  if (merged(to) == merged(from) && dst.array == nullptr && src.array == nullptr) to = from = merged(to);

  CUDA_MEMCPY_NODE_PARAMS& node = blank(CU_GRAPH_NODE_TYPE_MEMCPY).memcpy;
  node.copyCtx = context_of(device);
  CUDA_MEMCPY3D& copy = node.copyParams;
  copy.WidthInBytes = to.width;
  copy.Height = to.height;
  copy.Depth = to.depth;
  copy.srcMemoryType = memory_tag(src, device);
  copy.dstMemoryType = memory_tag(dst, device);
  if (const ArrayOperand* at = src.array) {
    std::tie(copy.srcArray, copy.srcXInBytes, copy.srcY, copy.srcZ) =
        std::tie(at->array, at->x, at->y, at->z);
  } else {
    copy.srcDevice = address(src.region.data);
    copy.srcPitch = from.row;
    copy.srcHeight = from.row != 0 ? from.slice / from.row : 0;
  }
  if (const ArrayOperand* at = dst.array) {
    std::tie(copy.dstArray, copy.dstXInBytes, copy.dstY, copy.dstZ) =
        std::tie(at->array, at->x, at->y, at->z);
  } else {
    copy.dstDevice = address(dst.region.data);
    copy.dstPitch = to.row;
    copy.dstHeight = to.row != 0 ? to.slice / to.row : 0;
  }
  return params_;
}

CUgraphNodeParams& NodeParams::transfer_kernel(const TransferOperands& operands, int device, Trigger trigger,
                                               std::uint32_t* done) {
  return kernel(transfer_.describe(operands, device, trigger, done));
}

CUgraphNodeParams& NodeParams::fill(const Work& work, Placement place) {
  const DeviceOperand operand = operand_on(place.device, work, target_site);
  if (operand.kind == Reach::pageable) {
    if (place.in_body) refuse_pageable("a node in a loop or branch");
    return on_host(work);
  }
  const Region& dst = operand.region;
  const Pitch rows = merged(rows_of(dst));
  const std::span<const std::byte> value = value_of(work);
  // The driver has a 2D memset too, but cannot change its extent.
  const bool is_word = value.size() <= sizeof(unsigned) && std::has_single_bit(value.size());
  if (!is_word || address(dst.data) % value.size() != 0 || rows.height * rows.depth > 1 ||
      operand.kind == Reach::unmapped)
    return transfer_kernel({operand, std::nullopt, value}, place.device);

  CUDA_MEMSET_NODE_PARAMS_v2& node = blank(CU_GRAPH_NODE_TYPE_MEMSET).memset;
  node.dst = address(dst.data);

  std::memcpy(&node.value, value.data(), value.size());
  node.elementSize = static_cast<unsigned>(value.size());
  node.width = rows.width / value.size();
  node.height = rows.height;
  node.ctx = context_of(place.device);
  return params_;
}

CUgraphNodeParams& NodeParams::memory_operation(const Work& work, int device) {
  const DeviceOperand word = operand_on(device, work, target_site);
  if (word.kind == Reach::pageable) refuse_pageable("a memory operation");
  const std::span<const std::byte> value = value_of(work);
  if (!takes_memory_operations(word)) {
    if (work.op->kind == NodeKind::write_value) return transfer_kernel({word, std::nullopt, value}, device);
    fail(Errc::unsupported,
         "the driver cannot wait for a word of stream-ordered, managed, graph or unmapped ",
         "memory: use a Buffer that was made with a location");
  }
  const bool wide = value.size() == sizeof(std::uint64_t);
  const auto describe = [&](auto& operation, CUstreamBatchMemOpType type) {
    operation.operation = type;
    operation.address = address(word.region.data);
    std::memcpy(&operation.value64, value.data(), value.size());
  };
  operation_ = zeroed<CUstreamBatchMemOpParams>();
  if (work.op->kind == NodeKind::write_value) {
    describe(operation_.writeValue, wide ? CU_STREAM_MEM_OP_WRITE_VALUE_64 : CU_STREAM_MEM_OP_WRITE_VALUE_32);
  } else {
    describe(operation_.waitValue, wide ? CU_STREAM_MEM_OP_WAIT_VALUE_64 : CU_STREAM_MEM_OP_WAIT_VALUE_32);
    static_assert(static_cast<int>(WaitUntil::any_clear) == CU_STREAM_WAIT_VALUE_NOR,
                  "WaitUntil follows the driver's order");
    operation_.waitValue.flags = static_cast<unsigned>(until_of(work));
  }
  blank(CU_GRAPH_NODE_TYPE_BATCH_MEM_OP).memOp = {context_of(device), 1, &operation_, 0};
  return params_;
}

}  // namespace cudag::detail
