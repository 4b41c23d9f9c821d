#include "cuda/node_params.hpp"

#include <algorithm>
#include <bit>

#include "cuda/owned_graph.hpp"
#include "graph/symbols.hpp"
#include "runtime/builtins.hpp"
#include "runtime/event_state.hpp"
#include "runtime/memory.hpp"
#include "support/fail.hpp"

namespace cudag::detail {
namespace {

Memory::Type type_of(const Work& work, Site site) {
  for (const Binding& binding : work.op->bindings) {
    if (binding.argument != site.argument) continue;
    // The driver does not know the address of an allocation that has not run yet.
    if (binding.source->sort() == Resource::Sort::allocation) return Memory::Type::device;
    if (binding.source->sort() == Resource::Sort::memory) return as<Memory>(binding.source).type;
  }
  const bool captured_fill = work.op->kind == NodeKind::fill && !work.op->subject;
  return captured_fill ? Memory::Type::device
                       : memory_type_of(load<Region>(work.fields + site.position).data);
}

bool is_pageable(const Work& work, Site site) { return type_of(work, site) == Memory::Type::pageable; }

[[noreturn]] void refuse_pageable(const char* where) {
  fail(Errc::unsupported, "it takes pageable host memory, which ", where, " cannot: use a Buffer on Host{}");
}

/// Rows without gaps as one row, since only such a node can be changed freely later.
Pitch merged(const Pitch& rows) noexcept {
  return extent(rows) == volume(rows) ? Pitch{volume(rows), 1, 1, 0, 0} : rows;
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
  host_params_.host = {&HostCall::run, call};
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
          as<EventState>(work.op->subject).on(place.device);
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
      return blank(CU_GRAPH_NODE_TYPE_EMPTY);
    default:
      return blank(CU_GRAPH_NODE_TYPE_EMPTY);
  }
}

CUgraphNodeParams& NodeParams::copy(const Work& work, Placement place) {
  using enum Memory::Type;
  const Memory::Type to = type_of(work, target_site);
  const Memory::Type from = type_of(work, source_site);
  Region dst = target_of(work);
  Region src = source_of(work);
  if (to != pageable && from != pageable) return copy_regions(dst, src, place.device);
  if (place.in_body) refuse_pageable("a node in a loop or branch");
  if (!work.op->subject) {
    staging_ = Staging::by_driver;
    return copy_regions(dst, src, place.device);
  }
  if ((to == pageable || to == pinned) && (from == pageable || from == pinned)) return on_host(work);

  staging_ = from == pageable ? Staging::before : Staging::after;
  const Slice between = allocate(Host{}, volume(rows_of(dst)));
  const Region middle{between.data, between.bytes, {}};
  const std::array<Region, 2> on_the_host{from == pageable ? middle : dst, from == pageable ? src : middle};
  call_ = std::make_unique<HostCall>(Work{work.op, reinterpret_cast<const std::byte*>(on_the_host.data())},
                                     faults_, between.memory);
  (from == pageable ? src : dst) = middle;
  return copy_regions(dst, src, place.device);
}

CUgraphNodeParams& NodeParams::copy_regions(const Region& dst, const Region& src, int device) {
  Pitch to = rows_of(dst, src);
  Pitch from = rows_of(src, dst);
  if (merged(to) == merged(from)) to = from = merged(to);

  CUDA_MEMCPY_NODE_PARAMS& node = blank(CU_GRAPH_NODE_TYPE_MEMCPY).memcpy;
  node.copyCtx = context_of(device);
  CUDA_MEMCPY3D& copy = node.copyParams;
  copy.srcMemoryType = copy.dstMemoryType = CU_MEMORYTYPE_UNIFIED;
  copy.srcDevice = address(src.data);
  copy.dstDevice = address(dst.data);
  copy.WidthInBytes = to.width;
  copy.Height = to.height;
  copy.Depth = to.depth;
  if (to.row != 0) {
    copy.srcPitch = from.row;
    copy.dstPitch = to.row;
    copy.srcHeight = from.slice / from.row;
    copy.dstHeight = to.slice / to.row;
  }
  return params_;
}

CUgraphNodeParams& NodeParams::fill(const Work& work, Placement place) {
  if (is_pageable(work, target_site)) {
    if (place.in_body) refuse_pageable("a node in a loop or branch");
    return on_host(work);
  }
  const Region dst = target_of(work);
  const Pitch rows = merged(rows_of(dst));
  const std::span<const std::byte> value = value_of(work);
  // The driver has a 2D memset too, but cannot change its extent.
  const bool is_word = value.size() <= sizeof(unsigned) && std::has_single_bit(value.size());
  if (!is_word || address(dst.data) % value.size() != 0 || rows.height * rows.depth > 1)
    return fill_kernel(work, place.device);

  CUDA_MEMSET_NODE_PARAMS_v2& node = blank(CU_GRAPH_NODE_TYPE_MEMSET).memset;
  node.dst = address(dst.data);

  std::memcpy(&node.value, value.data(), value.size());
  node.elementSize = static_cast<unsigned>(value.size());
  node.width = rows.width / value.size();
  node.height = rows.height;
  node.ctx = context_of(place.device);
  return params_;
}

CUgraphNodeParams& NodeParams::fill_kernel(const Work& work, int device) {
  constexpr std::size_t block = 256;
  constexpr std::size_t most_blocks = 1 << 16;
  constexpr std::size_t widest_store = 16;
  const Region dst = target_of(work);
  const Pitch rows = merged(rows_of(dst));
  const std::span<const std::byte> value = value_of(work);
  if (value.size() > large_pattern) {
    fail(Errc::unsupported, "its value is ", value.size(), " bytes, and a device fills with at most ",
         large_pattern);
  }
  const std::size_t bits = address(dst.data) | value.size() | widest_store;
  std::uint32_t unit = 1U << std::countr_zero(bits);
  if (unit < sizeof(unsigned)) unit = 1;

  const bool large = value.size() > small_pattern;
  arguments_.assign(sizeof(FillShape) + (large ? large_pattern : small_pattern), {});
  store(arguments_.data(), FillShape{dst.data, rows.width, rows.height, rows.depth, rows.row, rows.slice,
                                     static_cast<std::uint32_t>(value.size()), unit, 0});
  std::ranges::copy(value, arguments_.data() + sizeof(FillShape));
  const LaunchConfig config{.grid = std::min(most_blocks, (volume(rows) / unit + block - 1) / block),
                            .block = block};
  const Builtins& builtins = builtins_on(device);
  return kernel(launch.describe(large ? builtins.fill_large : builtins.fill, config, arguments_.data(),
                                arguments_.size()));
}

CUgraphNodeParams& NodeParams::memory_operation(const Work& work, int device) {
  if (is_pageable(work, target_site)) refuse_pageable("a memory operation");
  const std::span<const std::byte> value = value_of(work);
  const bool wide = value.size() == sizeof(std::uint64_t);
  const auto describe = [&](auto& operation, CUstreamBatchMemOpType type) {
    operation.operation = type;
    operation.address = address(target_of(work).data);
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
