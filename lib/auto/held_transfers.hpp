#pragma once

#include <atomic>
#include <cudag/detail/batching.hpp>

#include "auto/read_ahead.hpp"
#include "backends/cuda/transfer_kernel.hpp"
#include "support/thresholds.hpp"

namespace cudag::detail {

/// Turns the runtime's small fills and copies on one device into kernels. That device must be current.
class HeldTransfers : boost::noncopyable {
 public:
  struct Plan {
    TransferOperands operands;
    bool is_download = false;  ///< The call returns only when the host has the data.
    bool is_staged = false;    ///< After the wait, `finish_download` must follow.
  };

  explicit HeldTransfers(int device);

  /// Gives nothing for a transfer that is better left to the runtime, or that the runtime may refuse.
  /// `stream` is the driver's id. A blocking upload is taken only if it has `nothing_to_wait_for`.
  [[nodiscard]] std::optional<Plan> plan(const RuntimeTransfer& transfer, unsigned long long stream,
                                         bool nothing_to_wait_for);
  /// Gives the copies that are to run before a wait at `place`, for downloads that are likely to follow it.
  template <class Hold>
  void read_ahead(std::uint64_t place, const Hold& hold) {
    for (const ReadAhead::Read& read : read_ahead_.begin(place)) {
      const std::optional<TransferOperands> copy = copy_ahead(read);
      copy ? hold(*copy) : read_ahead_.drop(read);
    }
  }
  /// Does a download whose bytes have been read ahead, and returns false for any other transfer.
  [[nodiscard]] bool take_read_ahead(const RuntimeTransfer& transfer);
  /// The device's memory may change from now on.
  void end_read_ahead() noexcept { read_ahead_.end(); }

  /// Needs no lock. `to` is null if the wait has failed.
  void finish_download(void* to, std::size_t bytes) noexcept;

  /// Notes that all work in the stream with this id has ended. Without an id, that holds for every stream.
  void note_wait(std::optional<unsigned long long> stream) noexcept {
    if (!stream || *stream == ring_stream_) ring_used_ = 0;
  }

  /// Memory may have been allocated, freed or registered.
  void forget_memory() noexcept {
    ++memory_version_;
    end_read_ahead();
  }

  /// A word of the pinned memory that no transfer uses.
  [[nodiscard]] std::uint32_t* spare_word() const noexcept {
    return reinterpret_cast<std::uint32_t*>(ring_ + threshold::upload_ring_bytes);
  }

  /// Frees the pinned memory, which waits for the device.
  void release() noexcept;

 private:
  struct Known {
    DeviceOperand operand;
    Access access = Access::read;
    std::uint64_t version = 0;
  };

  /// The kind is `unmapped` for all memory that is left to the runtime.
  [[nodiscard]] DeviceOperand operand(const void* data, std::size_t bytes, Access access);
  [[nodiscard]] std::optional<Plan> plan_upload(const DeviceOperand& to, const std::byte* from,
                                                unsigned long long stream);
  [[nodiscard]] std::optional<TransferOperands> copy_ahead(const ReadAhead::Read& read);
  [[nodiscard]] std::optional<Plan> if_faster(const Plan& plan) const;

  int device_;
  std::byte* download_ = nullptr;  // One allocation has this block and the next two.
  std::byte* ahead_ = nullptr;
  std::byte* ring_ = nullptr;
  std::atomic<bool> downloading_{false};
  std::size_t ring_used_ = 0;
  unsigned long long ring_stream_ = 0;
  std::array<Known, 61> known_{};
  std::uint64_t memory_version_ = 1;
  ReadAhead read_ahead_;
};

}  // namespace cudag::detail
