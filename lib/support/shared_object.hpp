#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace cudag::detail {

/// The addresses that a loaded shared object takes up.
struct SharedObject {
  /// The shared object that contains `address`. The result is empty for the executable, which
  /// is never unloaded.
  static SharedObject around(const void* address) noexcept;

  [[nodiscard]] bool empty() const noexcept { return begin >= end; }
  [[nodiscard]] bool contains(std::uintptr_t address) const noexcept {
    return address >= begin && address < end;
  }

  std::uintptr_t begin = UINTPTR_MAX;
  std::uintptr_t end = 0;
};

/// The mangled name of the function at `address`, exported or not. Empty if its file was stripped.
std::string function_symbol(const void* address);

/// How far `address` is from the start of its static variable. None if its file was stripped.
std::optional<std::size_t> offset_in_variable(const void* address);

/// These make `intern` and `shared_holder` forget the entries from `object`, whose addresses will be reused.
void forget_kernels(SharedObject object) noexcept;
void forget_holders(SharedObject object) noexcept;

}  // namespace cudag::detail
