#pragma once

#include <cudag/detail/memory.hpp>
#include <cudag/detail/signature.hpp>
#include <set>

namespace cudag::detail {

/// Looks for the address of a buffer in the memory that nodes read, where `rebind` cannot replace it.
class PointerTables {
 public:
  explicit PointerTables(const Slice& buffer) noexcept;

  /// Throws `Errc::bad_argument` if the address is in the host source of a copy, or in a buffer of `op` whose
  /// elements may be pointers.
  void check(const Op& op);

 private:
  void check_source(const Op& copy);
  void check_buffers(const Binding& binding, Elements elements);
  void check_memory(const Slice& table);

  std::uintptr_t begin_;
  std::uintptr_t end_;
  std::set<std::pair<const std::byte*, std::size_t>> seen_;
};

}  // namespace cudag::detail
