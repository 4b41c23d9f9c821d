#pragma once

#include <cudag/detail/operand.hpp>

#include "kinds/fields.hpp"

namespace cudag::detail {

/// An operand of a copy, fill or memory operation, with the kind of memory that holds it.
struct DeviceOperand {
  enum class Kind : unsigned char {
    device,
    graph,  ///< A graph allocation, which has memory only while its graph runs.
    managed,
    pinned,
    pageable,
    unmapped,  ///< Reserved addresses with no memory mapped at present.
    array,
  };

  [[nodiscard]] bool on_host() const noexcept { return kind == Kind::pinned || kind == Kind::pageable; }

  Kind kind = Kind::device;
  Region region;
  const ArrayOperand* array = nullptr;
  bool is_reachable = false;  ///< `kernel_reaches` is known to hold, as for a `Buffer` of this device.
};

/// The operand of `work` at `site`. `device` must be current.
DeviceOperand operand_on(int device, const Work& work, Site site);

/// The operand at a raw address. A device must be current.
DeviceOperand operand_at(const Region& region);

/// Whether a kernel on `device`, which must be current, can be given all of `operand`. That excludes another
/// device's memory, a range that leaves its allocation, and a destination that may be a `__constant__`.
bool kernel_reaches(const DeviceOperand& operand, Access access, int device);

/// Whether stream memory operations work on `word`. For other memory, the driver accepts the node and then
/// fails each launch.
bool takes_memory_operations(const DeviceOperand& word);

/// Throws `Errc::unsupported` if `op` is a kernel that takes a buffer which `device` cannot touch.
void check_reachable(const Op& op, int device);

}  // namespace cudag::detail
