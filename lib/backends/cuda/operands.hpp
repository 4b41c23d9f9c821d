#pragma once

#include <cudag/detail/operand.hpp>

#include "driver/driver.hpp"

namespace cudag::detail {

/// A rectangle of a CUDA array, as one side of a captured copy. The side's region has only its shape.
struct ArrayOperand final : Resource {
  ArrayOperand(CUarray handle, std::size_t x_bytes, std::size_t row, std::size_t slice) noexcept
      : array{handle}, x{x_bytes}, y{row}, z{slice} {}
  [[nodiscard]] bool same_as(const Resource& other) const override;

  CUarray array;
  std::size_t x;
  std::size_t y;
  std::size_t z;
};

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

}  // namespace cudag::detail
