#pragma once

#include <array>

#include "driver/driver.hpp"
#include "kernels/builtin_arguments.hpp"

namespace cudag::detail {

/// The library's own kernels on one device.
struct Builtins {
  /// The kernels that take a `RowTransfer`, for units of 1, 4 and 16 bytes.
  std::array<CUfunction, 3> fill_rows{};
  std::array<CUfunction, 3> copy_rows{};
  CUfunction fill = nullptr;
  CUfunction fill_large = nullptr;
  CUfunction copy = nullptr;
  CUfunction set_condition = nullptr;
  CUfunction reset_condition = nullptr;
  CUfunction pass_on = nullptr;  ///< Does nothing but wait for a programmatic predecessor.
  CUfunction patch_nodes = nullptr;
  CUfunction broadcast = nullptr;
  CUfunction set_condition_from = nullptr;
  CUfunction count_passes = nullptr;
  CUfunction feed = nullptr;
  CUdeviceptr spare_word = 0;  ///< A scratch word that disabled memsets write and nothing reads.
  bool can_wait = false;       ///< The kernels were compiled to wait for a programmatic predecessor.
};

/// Returns the kernels for `device`. The first call for a device loads them, and they stay loaded until exit.
const Builtins& builtins_on(int device);

}  // namespace cudag::detail
