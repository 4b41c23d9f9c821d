#include "auto/held_transfers.hpp"

#include "driver/context.hpp"
#include "kernels/builtin_arguments.hpp"
#include "memory/memory.hpp"

namespace cudag::detail {
namespace {

using MemoryKind = DeviceOperand::Kind;

DeviceOperand staging_operand(std::byte* data, std::size_t bytes) noexcept {
  return {MemoryKind::pinned, {data, bytes, {}}, nullptr, true};
}

/// Whether fills and copies of this memory must end before their calls return, as GPUDirect asks.
bool makes_transfers_block(const std::byte* data) {
  unsigned flags = 0;
  cu::CtxGetFlags(&flags);
  return (flags & CU_CTX_SYNC_MEMOPS) != 0 ||
         pointer_attribute<unsigned>(CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, data) != 0;
}

bool agrees_with(cudaMemcpyKind kind, const DeviceOperand& to, const DeviceOperand& from) noexcept {
  if (to.on_host() && from.on_host()) return false;
  const cudaMemcpyKind real = to.on_host()     ? cudaMemcpyDeviceToHost
                              : from.on_host() ? cudaMemcpyHostToDevice
                                               : cudaMemcpyDeviceToDevice;
  return kind == real || kind == cudaMemcpyDefault;
}

}  // namespace

HeldTransfers::HeldTransfers(int device) : device_{device} {
  void* memory = nullptr;
  cu::MemHostAlloc(&memory,
                   2 * threshold::host_copy_bytes + threshold::upload_ring_bytes + sizeof(std::uint32_t),
                   CU_MEMHOSTALLOC_DEVICEMAP);
  download_ = static_cast<std::byte*>(memory);
  ahead_ = download_ + threshold::host_copy_bytes;
  ring_ = ahead_ + threshold::host_copy_bytes;
}

void HeldTransfers::release() noexcept {
  if (download_ != nullptr) cu::MemFreeHost.quietly(std::exchange(download_, nullptr));
}

DeviceOperand HeldTransfers::operand(const void* data, std::size_t bytes, Access access) {
  Known& known = known_[(address(data) + (access == Access::read ? 0 : 1)) % known_.size()];
  if (known.version == memory_version_ && known.operand.region.data == data &&
      known.operand.region.bytes == bytes && known.access == access)
    return known.operand;
  DeviceOperand found = operand_at({pointer(address(data)), bytes, {}});
  if (found.kind != MemoryKind::pageable) {
    found.is_reachable = found.kind != MemoryKind::managed && kernel_reaches(found, access, device_) &&
                         !makes_transfers_block(found.region.data);
    if (!found.is_reachable) found.kind = MemoryKind::unmapped;
  }
  known = {found, access, memory_version_};
  return found;
}

std::optional<HeldTransfers::Plan> HeldTransfers::if_faster(const Plan& plan) const {
  return gain_as_kernel(plan.operands, device_) != KernelGain::never ? std::optional{plan} : std::nullopt;
}

std::optional<HeldTransfers::Plan> HeldTransfers::plan(const RuntimeTransfer& transfer,
                                                       unsigned long long stream, bool nothing_to_wait_for) {
  constexpr std::size_t largest = threshold::transfer_units * 16;
  const std::size_t bytes = transfer.bytes;
  if (bytes == 0 || bytes > largest) return std::nullopt;
  const DeviceOperand to = operand(transfer.to, bytes, Access::write);
  if (transfer.fill)
    return to.kind == MemoryKind::device ? if_faster({{to, std::nullopt, {&*transfer.fill, 1}}})
                                         : std::nullopt;

  const DeviceOperand from = operand(transfer.from, bytes, Access::read);
  const bool overlaps = address(transfer.to) < address(transfer.from) + bytes &&
                        address(transfer.from) < address(transfer.to) + bytes;
  if (to.kind == MemoryKind::unmapped || from.kind == MemoryKind::unmapped || overlaps ||
      !agrees_with(transfer.kind, to, from) ||
      ((to.on_host() || from.on_host()) && bytes > threshold::host_copy_bytes))
    return std::nullopt;

  if (from.kind == MemoryKind::pageable || (from.on_host() && transfer.blocks))
    return transfer.blocks && !nothing_to_wait_for ? std::nullopt : plan_upload(to, from.region.data, stream);
  if (to.kind != MemoryKind::pageable)
    return if_faster({{to, from, {}, !transfer.blocks}, to.on_host() && transfer.blocks});
  if (downloading_.exchange(true)) return std::nullopt;
  return Plan{{staging_operand(download_, bytes), from, {}, false}, true, true};
}

std::optional<TransferOperands> HeldTransfers::copy_ahead(const ReadAhead::Read& read) {
  // The memory may have been freed since the download was seen.
  const DeviceOperand from = operand(read.from, read.bytes, Access::read);
  if (from.kind != MemoryKind::device) return std::nullopt;
  return TransferOperands{staging_operand(ahead_ + read.offset, read.bytes), from, {}, false};
}

bool HeldTransfers::take_read_ahead(const RuntimeTransfer& transfer) {
  const std::size_t bytes = transfer.bytes;
  if (transfer.fill || bytes == 0 || bytes > threshold::host_copy_bytes) return false;
  const DeviceOperand to = operand(transfer.to, bytes, Access::write);
  const DeviceOperand from = operand(transfer.from, bytes, Access::read);
  if (!to.on_host() || from.kind != MemoryKind::device || !agrees_with(transfer.kind, to, from)) return false;
  const std::optional<std::size_t> offset = read_ahead_.find(transfer.from, bytes);
  if (offset) std::memcpy(transfer.to, ahead_ + *offset, bytes);
  return offset.has_value();
}

std::optional<HeldTransfers::Plan> HeldTransfers::plan_upload(const DeviceOperand& to, const std::byte* from,
                                                              unsigned long long stream) {
  constexpr std::size_t alignment = 16;
  const std::size_t bytes = to.region.bytes;
  // A few bytes travel in the kernel's arguments, as the value of a fill of one element.
  if (bytes <= small_pattern) return Plan{{to, std::nullopt, {from, bytes}}};
  if ((ring_used_ > 0 && stream != ring_stream_) || ring_used_ + bytes > threshold::upload_ring_bytes)
    return std::nullopt;
  std::byte* snapshot = ring_ + ring_used_;
  std::memcpy(snapshot, from, bytes);
  ring_used_ += (bytes + alignment - 1) / alignment * alignment;
  ring_stream_ = stream;
  return Plan{{to, staging_operand(snapshot, bytes), {}}};
}

void HeldTransfers::finish_download(void* to, std::size_t bytes) noexcept {
  if (to != nullptr) std::memcpy(to, download_, bytes);
  downloading_ = false;
}

}  // namespace cudag::detail
