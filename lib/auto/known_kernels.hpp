#pragma once

#include <unordered_map>
#include <vector>

#include "backends/cuda/kernel_launch.hpp"
#include "batch/runtime_launch.hpp"

namespace cudag::detail {

/// The launches that the runtime has accepted on one device. A launch is held only if it differs from one of
/// these in nothing that the runtime could refuse, so a bad launch always fails at its own call.
class KnownKernels {
 public:
  struct Kernel {
    struct Accepted {
      Dim block;
      std::size_t shared_bytes;
    };

    std::vector<Accepted> accepted;
    std::uint64_t attributes_version = 0;
    CUfunction function = nullptr;  ///< Looked up when the kernel is first held.
    std::vector<Parameter> layout;
    bool is_silent = false;  ///< See `is_silent_kernel`.
    std::optional<bool> has_clusters;
    /// How many more launches of this kernel send their batch at once, since the program has paused after it.
    unsigned sent_at_once = 0;
  };

  explicit KnownKernels(int device) noexcept : device_{device} {}

  void note_accepted(const RuntimeLaunch& launch);
  /// Null unless the runtime is sure to accept the launch, and a chain can run it.
  [[nodiscard]] Kernel* find(const RuntimeLaunch& launch);
  /// Returns null if an argument is missing. The result is valid until the next call of `describe`.
  [[nodiscard]] const CUDA_KERNEL_NODE_PARAMS* describe(const Kernel& kernel, const RuntimeLaunch& launch);

  void forget_attributes() noexcept { ++attributes_version_; }
  void clear() noexcept { kernels_.clear(); }

 private:
  int device_;
  std::unordered_map<const void*, Kernel> kernels_;
  std::uint64_t attributes_version_ = 0;
  std::vector<std::byte> arguments_;
  KernelLaunch description_;
};

}  // namespace cudag::detail
