#pragma once

#include <cudag/detail/memory.hpp>

namespace cudag::detail {

/// A slice of memory that lives as long as `owner` does. The owner may be null.
inline Slice owned_slice(Location location, Memory::Type type, std::span<std::byte> bytes,
                         std::shared_ptr<const void> owner) {
  struct ForeignMemory final : Memory {
    using Memory::Memory;
    std::shared_ptr<const void> owner;
  };
  auto memory = std::make_shared<ForeignMemory>(location, type);
  memory->data = bytes.data();
  memory->bytes = bytes.size();
  memory->owner = std::move(owner);
  return {std::move(memory), bytes.data(), bytes.size()};
}

}  // namespace cudag::detail
