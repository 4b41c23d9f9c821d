#pragma once

#include <span>
#include <string>

namespace cudag::detail {

/// What to compile for a device of architecture `device`, such as 90, with a compiler that knows `known`:
/// its own machine code, or else the newest PTX that its driver can compile.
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
