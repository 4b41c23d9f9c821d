#pragma once

#include <cstdint>
#include <unordered_map>

#include "batch/allowance.hpp"

namespace cudag::detail {

/// Decides which work gets an exec of its own: work that has recurred, once the allowance covers its
/// instantiation. Work is known by a hash, and a collision costs only time.
class ExecAdmission {
 public:
  explicit ExecAdmission(Allowance& allowance) noexcept : allowance_{allowance} {}

  /// Notes that this work is about to run, and says whether it is to run as an exec.
  [[nodiscard]] bool admits(std::uint64_t work, std::size_t nodes);

  /// Charges for an instantiation. Work that needs one again and again loses its exec once the allowance is
  /// spent.
  /// Returns whether this is the one instantiation that the work was admitted for.
  bool note_instantiation(std::uint64_t work, std::size_t nodes, Seconds time) noexcept;

 private:
  struct Entry {
    bool admitted = false;
    bool instantiated = false;
  };

  Allowance& allowance_;
  std::unordered_map<std::uint64_t, Entry> seen_;
};

}  // namespace cudag::detail
