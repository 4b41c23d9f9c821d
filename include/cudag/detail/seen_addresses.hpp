#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace cudag::detail {

/// Whether a word of unknown type may be the address of device or pinned memory. Such addresses lie among the
/// process's mappings, far above the value that two adjacent integers usually form.
constexpr bool may_be_address(std::uintptr_t word) noexcept {
  return word >= std::uintptr_t{1} << 44U && word < std::uintptr_t{1} << 48U;
}

/// A lossy cache of the raw pointers that a step's calls have taken. A typed call checks the cache inline,
/// and calls the library only for a new pointer.
class SeenAddresses {
 public:
  [[nodiscard]] bool contains(std::uintptr_t at) const noexcept { return addresses_[place_of(at)] == at; }
  void insert(std::uintptr_t at) noexcept { addresses_[place_of(at)] = at; }

 private:
  static constexpr unsigned bits = 8;
  static constexpr std::uint32_t place_of(std::uintptr_t at) noexcept {
    constexpr std::uintptr_t golden_ratio = 0x9e3779b97f4a7c15;
    return static_cast<std::uint32_t>(at * golden_ratio >> (64U - bits));
  }

  std::array<std::uintptr_t, std::size_t{1} << bits> addresses_{};
};

}  // namespace cudag::detail
