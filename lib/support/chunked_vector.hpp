#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

namespace cudag::detail {

/// A vector that grows in small chunks, so that a large one wastes no space and never moves its
/// elements. The first chunk grows gradually, so that a small one stays small; until it is full,
/// growing invalidates references.
template <class T>
class ChunkedVector {
 public:
  ChunkedVector() noexcept = default;
  ChunkedVector(const ChunkedVector& other) : ChunkedVector{} {
    for (std::uint32_t i = 0; i < other.size_; ++i) emplace_back(other[i]);
  }
  ChunkedVector(ChunkedVector&& other) noexcept { swap(other); }
  ChunkedVector& operator=(const ChunkedVector& other) {
    if (this != &other) *this = ChunkedVector{other};
    return *this;
  }
  ChunkedVector& operator=(ChunkedVector&& other) noexcept {
    swap(other);
    return *this;
  }
  ~ChunkedVector() {
    for (T* elements : chunks_) {
      const std::uint32_t count = std::min(size_, chunk);
      size_ -= count;
      release(elements, count);
    }
  }

  [[nodiscard]] std::uint32_t size() const noexcept { return size_; }
  T& operator[](std::uint32_t i) noexcept { return chunks_[i / chunk][i % chunk]; }
  const T& operator[](std::uint32_t i) const noexcept { return chunks_[i / chunk][i % chunk]; }

  template <class... A>
  T& emplace_back(A&&... args) {
    if (size_ == capacity_) [[unlikely]] {
      grow();
    }
    T& added = *std::construct_at(chunks_.back() + size_ % chunk, std::forward<A>(args)...);
    ++size_;
    // An atomic reference count update waits for all earlier stores, so prefetch the memory of the next
    // elements to keep those stores short.
    for (std::size_t at = 0; at < sizeof(T); at += line)
      __builtin_prefetch(reinterpret_cast<const char*>(&added) + ahead + at, 1);
    return added;
  }

 private:
  static constexpr std::uint32_t chunk = 64;
  static constexpr std::size_t line = 64;
  static constexpr std::size_t ahead = std::max(2 * sizeof(T), 2 * line);

  void swap(ChunkedVector& other) noexcept {
    chunks_.swap(other.chunks_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

  void release(T* elements, std::uint32_t count) const noexcept {
    std::destroy_n(elements, count);
    std::allocator<T>{}.deallocate(elements, std::min(capacity_, chunk));
  }

  [[gnu::noinline]] void grow() {
    if (chunks_.size() == chunks_.capacity()) chunks_.reserve(2 * chunks_.size() + 1);
    const std::uint32_t room = std::clamp(4 * std::min(capacity_, chunk), 1U, chunk);
    T* elements = std::allocator<T>{}.allocate(room);
    if (capacity_ == 0 || capacity_ >= chunk) {
      chunks_.push_back(elements);
      capacity_ += room;
      return;
    }
    static_assert(std::is_nothrow_move_constructible_v<T>);
    std::uninitialized_move_n(chunks_[0], size_, elements);
    release(std::exchange(chunks_[0], elements), size_);
    capacity_ = room;
  }

  std::vector<T*> chunks_;
  std::uint32_t size_ = 0;
  std::uint32_t capacity_ = 0;
};

}  // namespace cudag::detail
