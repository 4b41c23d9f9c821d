#pragma once

#include <cudag/detail/operand.hpp>

#include "kinds/fields.hpp"

namespace cudag::detail {

/// An operand as a device reaches it.
struct DeviceOperand {
  enum class Kind : unsigned char {
    device,
    graph,  ///< It has memory only while its graph runs.
    managed,
    pinned,
    pageable,
    unmapped,  ///< Its addresses are reserved, and have no memory for now.
    array,
  };

  [[nodiscard]] bool on_host() const noexcept { return kind == Kind::pinned || kind == Kind::pageable; }

  Kind kind = Kind::device;
  Region region;
  const ArrayOperand* array = nullptr;
};

/// The operand of `work` at `site`. `device` must be current.
DeviceOperand operand_on(int device, const Work& work, Site site);

/// Whether the driver's own writes and waits reach `word`. It accepts the others, and fails each launch.
bool takes_memory_operations(const DeviceOperand& word);

/// Throws `Errc::unsupported` if `op` is a kernel that takes a buffer which `device` cannot touch.
void check_reachable(const Op& op, int device);

}  // namespace cudag::detail
