#pragma once

#include <memory>

#include "auto/done_flag.hpp"
#include "auto/held_transfers.hpp"
#include "auto/known_kernels.hpp"
#include "auto/queue_depth.hpp"
#include "batch/launch_batcher.hpp"

namespace cudag::detail {

/// What cudag-auto has for the primary context of one device.
struct DeviceBatches {
  /// Does all that takes long or may wait for the device, so that a later launch does none of it. Gives null
  /// if `context`, which is current, is not a primary one.
  [[nodiscard]] static std::unique_ptr<DeviceBatches> set_up(CUcontext context, Allowance& allowance);

  DeviceBatches(int ordinal, Allowance& allowance);

  int device;
  CUcontext context;
  LaunchBatcher batcher;
  KnownKernels kernels{device};
  HeldTransfers transfers{device};
  DoneFlag done{transfers.spare_word(), device};
  QueueDepth queue;

  /// The stream in which a chain may still be running. CUDA orders the launches of an exec, so using that
  /// chain in another stream would make the one stream wait for the other.
  struct ChainUser {
    CUstream stream;
    const void* thread;
    unsigned long long stream_id;
  };
  std::optional<ChainUser> chain_user;
};

}  // namespace cudag::detail
