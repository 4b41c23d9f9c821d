#include "backends/cuda/transfer_kernel.hpp"

#include <algorithm>
#include <bit>

#include "kernels/builtins.hpp"
#include "support/fail.hpp"
#include "support/thresholds.hpp"

namespace cudag::detail {
namespace {

constexpr std::size_t widest_unit = 16;
constexpr std::size_t transfer_block = 256;

/// The widest access that divides all the addresses and sizes that were combined into `bits`.
std::size_t unit_dividing(std::size_t bits) noexcept {
  if (bits % widest_unit == 0) return widest_unit;
  return bits % sizeof(unsigned) == 0 ? sizeof(unsigned) : 1;
}

/// The rows of both operands, and how wide an access they allow.
struct TransferRows {
  explicit TransferRows(const TransferOperands& operands) {
    const Region& dst = operands.dst.region;
    const Region& src = operands.src ? operands.src->region : dst;
    to = rows_of(dst, src);
    from = rows_of(src, dst);
    if (merged(to) == merged(from)) to = from = merged(to);
    if (to.height > 1) pitches |= to.row | from.row;
    if (to.depth > 1) pitches |= to.slice | from.slice;
    unit = unit_dividing(address(dst.data) | address(src.data) | to.width | pitches);
  }

  [[nodiscard]] std::size_t units() const noexcept { return volume(to) / unit; }
  [[nodiscard]] bool is_flat() const noexcept { return to.height * to.depth == 1; }

  Pitch to;
  Pitch from;
  std::size_t pitches = 0;  // The bitwise or of the pitches that are in use.
  std::size_t unit = 1;     // The access width in bytes, which divides every row.
};

/// Whether a fill's value repeats in each `bytes` bytes.
bool repeats_within(std::span<const std::byte> value, std::size_t bytes) noexcept {
  return bytes % value.size() == 0;
}

/// Writes `value` again and again to `out`, beginning with its byte `first`.
void repeat_value(std::span<const std::byte> value, std::size_t first, std::span<std::byte> out) noexcept {
  for (std::size_t i = 0; i < out.size(); ++i) out[i] = value[(first + i) % value.size()];
}

/// A launch with a thread for each unit, if a `RowTransfer` can describe the transfer and is the faster form.
std::optional<LaunchConfig> thread_for_each_unit(const TransferOperands& operands, const TransferRows& rows,
                                                 std::size_t block) {
  constexpr std::size_t tallest_grid = 65535;
  const std::size_t units = rows.to.width / rows.unit;
  const std::size_t across = std::min(block, std::bit_ceil(units));
  const std::size_t down = std::min(block / across, rows.to.height);
  const bool has_long_narrow_rows = rows.unit < widest_unit && rows.units() > threshold::transfer_units &&
                                    rows.to.width > threshold::narrow_row_bytes;
  if (rows.to.depth > 1 || rows.to.height > tallest_grid * down || std::max(units, rows.to.row) > INT32_MAX ||
      has_long_narrow_rows || (!operands.src && !repeats_within(operands.value, widest_unit)))
    return std::nullopt;
  return LaunchConfig{.grid = {(units + across - 1) / across, (rows.to.height + down - 1) / down},
                      .block = {across, down}};
}

RowTransfer row_transfer(const TransferOperands& operands, const TransferRows& rows) {
  RowTransfer transfer{};
  transfer.to = operands.dst.region.data;
  transfer.pitch = static_cast<std::uint32_t>(rows.to.row);
  transfer.units = static_cast<std::uint32_t>(rows.to.width / rows.unit);
  transfer.height = static_cast<std::uint32_t>(rows.to.height);
  if (operands.src) {
    transfer.source[0] = address(operands.src->region.data);
    transfer.source[1] = rows.from.row;
  } else {
    repeat_value(operands.value, 0, std::as_writable_bytes(std::span{transfer.source}));
  }
  return transfer;
}

/// Builds the argument of the general kernels. A row with unaligned ends still gets wide accesses in its
/// middle.
Transfer any_transfer(const TransferOperands& operands, const TransferRows& rows) {
  std::byte* dst = operands.dst.region.data;
  std::byte* src = operands.src ? operands.src->region.data : dst;
  const bool has_period = !operands.src && !repeats_within(operands.value, widest_unit);
  const std::size_t period = has_period ? operands.value.size() : widest_unit;
  const std::size_t unit =
      unit_dividing((has_period ? address(dst) : address(dst) ^ address(src)) | rows.pitches | period);
  return {.to = {dst, rows.to.row, rows.to.slice},
          .from = {src, rows.from.row, rows.from.slice},
          .width = rows.to.width,
          .height = rows.to.height,
          .depth = rows.to.depth,
          .period = static_cast<std::uint32_t>(period),
          .unit = static_cast<std::uint8_t>(unit),
          .head = static_cast<std::uint8_t>(std::min<std::size_t>(rows.to.width, -address(dst) % unit)),
          .flags = {}};
}

}  // namespace

TransferOperands transfer_operands(const Work& work, int device) {
  const DeviceOperand dst = operand_on(device, work, target_site);
  if (work.op->kind == NodeKind::copy) return {dst, operand_on(device, work, source_site), {}};
  return {dst, std::nullopt, value_of(work)};
}

bool can_run_as_kernel(const TransferOperands& operands, int device) {
  return kernel_reaches(operands.dst, Access::write, device) &&
         (!operands.src || kernel_reaches(*operands.src, Access::read, device));
}

KernelGain gain_as_kernel(const TransferOperands& operands, int device) {
  const auto either = [&](DeviceOperand::Kind kind) {
    return operands.dst.kind == kind || (operands.src && operands.src->kind == kind);
  };
  if (either(DeviceOperand::Kind::managed) || !can_run_as_kernel(operands, device)) return KernelGain::never;
  const TransferRows rows{operands};
  if (either(DeviceOperand::Kind::pinned))
    return volume(rows.to) <= threshold::host_copy_bytes ? KernelGain::with_room_to_run : KernelGain::never;

  const bool is_wide = rows.unit == widest_unit;
  const bool is_small =
      rows.units() <= (is_wide ? threshold::transfer_units : threshold::narrow_transfer_units);
  // The driver cannot change a pitched copy, nor a fill of graph memory.
  if (!rows.is_flat())
    return is_wide || is_small || rows.to.width <= threshold::narrow_row_bytes ? KernelGain::always
                                                                               : KernelGain::never;
  // The driver gives the smallest fills to a copy engine, and a kernel that fills the device may be waiting
  // for one.
  if (!operands.src && !either(DeviceOperand::Kind::graph) && volume(rows.to) <= threshold::flag_bytes)
    return KernelGain::with_room_to_run;
  if (!operands.src)
    return is_small || either(DeviceOperand::Kind::graph) ? KernelGain::always : KernelGain::never;
  return is_small ? KernelGain::with_early_starts : KernelGain::never;
}

std::size_t set_priority(CUgraphNode kernel, int priority) {
  if (priority == 0) return 0;
  CUlaunchAttributeValue value{};
  value.priority = priority;
  cu::GraphKernelNodeSetAttribute(kernel, CU_LAUNCH_ATTRIBUTE_PRIORITY, &value);
  return 1;
}

const CUDA_KERNEL_NODE_PARAMS& TransferKernel::describe(const TransferOperands& operands, int device,
                                                        Trigger trigger, std::uint32_t* done) {
  constexpr std::size_t largest_block = 1024;
  constexpr std::size_t most_blocks = std::size_t{1} << 16U;
  if (operands.value.size() > large_pattern) {
    fail(Errc::unsupported, "its value is ", operands.value.size(),
         " bytes, and a device fills with at most ", large_pattern);
  }
  const Builtins& builtins = builtins_on(device);
  const TransferRows rows{operands};
  TransferFlags flags{
      .triggers = trigger == Trigger::early && rows.units() <= early_start_blocks * transfer_block,
      .fences = operands.may_be_polled && operands.dst.on_host() && volume(rows.to) <= threshold::flag_bytes};

  const bool in_one_block = done != nullptr && rows.units() <= largest_block;
  const auto config = thread_for_each_unit(operands, rows, in_one_block ? largest_block : transfer_block);
  signals_ = done != nullptr && config && config->grid.volume() == 1;
  if (config) {
    RowTransfer transfer = row_transfer(operands, rows);
    // A host that waits for the signal does not poll the destination.
    flags.fences = flags.fences && !signals_;
    transfer.flags = flags;
    transfer.done = signals_ ? done : nullptr;
    arguments_.resize(sizeof transfer);
    store(arguments_.data(), transfer);
    const auto& kernels = operands.src ? builtins.copy_rows : builtins.fill_rows;
    return launch_.describe(kernels.at(static_cast<std::size_t>(std::countr_zero(rows.unit)) / 2), *config,
                            arguments_.data(), arguments_.size());
  }

  Transfer transfer = any_transfer(operands, rows);
  transfer.flags = flags;
  const bool is_large = transfer.period > small_pattern;
  arguments_.assign(sizeof transfer + (operands.src ? 0 : is_large ? large_pattern : small_pattern), {});
  store(arguments_.data(), transfer);
  if (!operands.src)
    repeat_value(operands.value, transfer.head, {&arguments_[sizeof transfer], transfer.period});
  const std::size_t blocks = std::min(most_blocks, volume(rows.to) / transfer.unit / transfer_block + 1);
  CUfunction kernel = is_large ? builtins.fill_large : builtins.fill;
  return launch_.describe(operands.src ? builtins.copy : kernel, {.grid = blocks, .block = transfer_block},
                          arguments_.data(), arguments_.size());
}

}  // namespace cudag::detail
