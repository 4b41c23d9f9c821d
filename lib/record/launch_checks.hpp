#pragma once

#include <array>
#include <cudag/detail/divert.hpp>
#include <cudag/detail/plain_call.hpp>
#include <optional>

#include "capture/captured_functions.hpp"
#include "kernels/function.hpp"

namespace cudag::detail {

/// Decides which launches a recorder may take from cudag-intercept. It must leave any that the runtime might
/// refuse, so that the error comes from the launch's own call.
class LaunchChecks {
 public:
  struct Known {
    ResourcePtr function = {};  ///< Null if it cannot be found.
    const LoadedFunction* loaded = nullptr;
    std::uint64_t round = 0;
    std::vector<LaunchFields> accepted =
        {};  ///< Launches that the driver took, each with a grid of one cluster.
    std::optional<Dim> simple_block =
        {};  ///< That of the last launch without attributes and dynamic shared memory.
  };

  LaunchChecks(int device, CapturedFunctions& functions) noexcept : device_{device}, functions_{functions} {}

  /// Makes each kernel be looked up again. It must come before each call of the user's function.
  void next_round() noexcept { ++round_; }

  /// Appends the launch's `LaunchFields` and arguments to `bytes`, and returns its kernel. Returns null for a
  /// launch that must be left to the runtime, and may then have appended some bytes too.
  [[nodiscard]] const Known* append(const RuntimeLaunch& launch, std::vector<std::byte>& bytes);

 private:
  Known& kernel_of(const RuntimeLaunch& launch);
  [[nodiscard]] bool is_accepted(Known& kernel, LaunchFields fields, void** arguments) const;

  int device_;
  CapturedFunctions& functions_;
  std::uint64_t round_ = 0;
  std::unordered_map<const void*, Known> kernels_;
  std::array<std::pair<const void*, Known*>, 16>
      recent_{};  // Entries of `kernels_`, by a hash of their keys.
};

}  // namespace cudag::detail
