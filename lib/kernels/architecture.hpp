#pragma once

#include <span>
#include <string>

namespace cudag::detail {

/// Chooses NVRTC's target for a device of architecture `device`, such as 90. If that is among the `known`
/// architectures, the target is its machine code, and otherwise the newest PTX that the device can run.
inline std::string architecture_for(int device, std::span<const int> known) {
  int newest = 0;
  for (const int architecture : known) {
    if (architecture <= device && architecture > newest) newest = architecture;
  }
  // For a device older than all of them, the compiler's own refusal names the cause.
  return newest == device || newest == 0 ? "sm_" + std::to_string(device)
                                         : "compute_" + std::to_string(newest);
}

}  // namespace cudag::detail
