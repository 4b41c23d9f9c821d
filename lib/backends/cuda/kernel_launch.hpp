#pragma once

#include <array>
#include <boost/core/noncopyable.hpp>
#include <vector>

#include "kernels/function.hpp"

namespace cudag::detail {

/// The context that must be current when the node of `op` is added or set.
CUcontext context_for(const Op& op, int device);

/// Whether a `for_each` kernel lets its programmatic successor start before it ends.
enum class Trigger : unsigned char { early, at_end };

/// Builds the driver's description of one kernel launch. A description points into this object and into the
/// arguments.
class KernelLaunch : boost::noncopyable {
 public:
  /// Passes the arguments as one buffer in the device's layout, which is the driver's fastest form.
  const CUDA_KERNEL_NODE_PARAMS& describe(CUfunction function, const LaunchConfig& config,
                                          const void* arguments, std::size_t bytes) noexcept {
    params_.func = function;
    params_.gridDimX = config.grid.x;
    params_.gridDimY = config.grid.y;
    params_.gridDimZ = config.grid.z;
    params_.blockDimX = config.block.x;
    params_.blockDimY = config.block.y;
    params_.blockDimZ = config.block.z;
    params_.sharedMemBytes = static_cast<unsigned>(config.shared_bytes);
    params_.kernelParams = nullptr;
    params_.extra = bytes == 0 ? nullptr : extra_.data();
    extra_[1] = const_cast<void*>(arguments);  // The driver only reads it.
    bytes_ = bytes;
    return params_;
  }

  const CUDA_KERNEL_NODE_PARAMS& describe(const LoadedFunction& function, const Work& work,
                                          Trigger trigger = Trigger::early);

  /// Returns the last description, changed to pass a pointer to each argument.
  const CUDA_KERNEL_NODE_PARAMS& with_separate_arguments(const LoadedFunction& function);

  /// Describes a launch that does nothing, and that the driver accepts as a replacement for `kernel`.
  const CUDA_KERNEL_NODE_PARAMS& noop_kernel(const Work& kernel, int device);

  /// The arguments of a description in which they are one block.
  static std::span<const std::byte> arguments_of(const CUDA_KERNEL_NODE_PARAMS& launch) noexcept {
    if (launch.extra == nullptr) return {};
    return {static_cast<const std::byte*>(launch.extra[1]),
            *static_cast<const std::size_t*>(launch.extra[3])};
  }

 private:
  CUDA_KERNEL_NODE_PARAMS params_{};
  std::size_t bytes_ = 0;
  std::array<void*, 5> extra_{CU_LAUNCH_PARAM_BUFFER_POINTER, nullptr, CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes_,
                              CU_LAUNCH_PARAM_END};
  std::vector<std::byte> moved_;
  std::vector<void*> pointers_;
};

/// Writes the arguments of `work` to `out`, which is `function.bytes` long, as the device has them.
void write_arguments(const LoadedFunction& function, const Work& work, std::byte* out) noexcept;

/// Throws if the device cannot run this launch, and opts the kernel in to what it needs.
void prepare_launch(const Work& work, int device);

/// Whether the blocks of this launch, waiting on the device, would leave little room for other work.
bool crowds_device(const Work& work, int device);

}  // namespace cudag::detail
