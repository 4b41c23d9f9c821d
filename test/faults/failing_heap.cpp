#include "failing_heap.hpp"

#include <algorithm>
#include <cstdlib>
#include <new>

void* operator new(std::size_t bytes) {
  if (allocations_left == 0) throw std::bad_alloc{};
  if (allocations_left > 0) --allocations_left;
  void* block = std::malloc(std::max<std::size_t>(bytes, 1));
  if (block == nullptr) throw std::bad_alloc{};
  ++live_allocations;
  return block;
}
void* operator new(std::size_t bytes, const std::nothrow_t& /*unused*/) noexcept try {
  return operator new(bytes);
} catch (const std::bad_alloc&) {
  return nullptr;
}
[[gnu::noinline]] void operator delete(void* block) noexcept {
  if (block != nullptr) --live_allocations;
  std::free(block);
}
void operator delete(void* block, std::size_t /*bytes*/) noexcept { operator delete(block); }
