#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <type_traits>
#include <utility>

namespace cudag::detail {

/// A vector that holds up to `Inline` elements in itself. Boost's is kept out of public headers.
template <class Value, std::uint32_t Inline>
class SmallVector {
 public:
  SmallVector() noexcept {
    if constexpr (moves_whole) std::memset(local_, 0, sizeof local_);
  }
  SmallVector(const SmallVector& other) : SmallVector{} {
    reserve(other.size_);
    std::uninitialized_copy_n(other.data(), other.size_, data());
    size_ = other.size_;
  }
  SmallVector(SmallVector&& other) noexcept { take(other); }
  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) *this = SmallVector{other};
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this != &other) {
      release();
      take(other);
    }
    return *this;
  }
  ~SmallVector() { release(); }

  [[nodiscard]] Value* data() noexcept { return on_heap() ? heap_ : reinterpret_cast<Value*>(local_); }
  [[nodiscard]] const Value* data() const noexcept {
    return on_heap() ? heap_ : reinterpret_cast<const Value*>(local_);
  }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] std::size_t capacity() const noexcept { return capacity_; }
  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }
  [[nodiscard]] Value* begin() noexcept { return data(); }
  [[nodiscard]] Value* end() noexcept { return data() + size_; }
  [[nodiscard]] const Value* begin() const noexcept { return data(); }
  [[nodiscard]] const Value* end() const noexcept { return data() + size_; }
  Value& operator[](std::size_t i) noexcept { return data()[i]; }
  const Value& operator[](std::size_t i) const noexcept { return data()[i]; }

  void reserve(std::size_t capacity) {
    if (capacity > capacity_) grow(capacity);
  }

  /// New elements are value-initialized, so new bytes are zero.
  void resize(std::size_t size) {
    reserve(size);
    if (size > size_) {
      std::uninitialized_value_construct(end(), data() + size);
    } else {
      std::destroy(data() + size, end());
    }
    size_ = static_cast<std::uint32_t>(size);
  }

  void push_back(Value&& value) {
    if (size_ == capacity_) grow(std::size_t{2} * capacity_);
    ::new (end()) Value{std::move(value)};
    ++size_;
  }

 private:
  // Copying a small buffer whole is faster than copying only the elements in use.
  // NOLINTNEXTLINE(bugprone-sizeof-expression): the elements may be pointers.
  static constexpr bool moves_whole = std::is_trivially_copyable_v<Value> && Inline * sizeof(Value) <= 128;

  [[nodiscard]] bool on_heap() const noexcept { return capacity_ > Inline; }

  void grow(std::size_t capacity) {
    Value* larger = std::allocator<Value>{}.allocate(capacity);
    std::uninitialized_move_n(data(), size_, larger);
    release();
    heap_ = larger;
    capacity_ = static_cast<std::uint32_t>(capacity);
  }

  void release() noexcept {
    std::destroy_n(data(), size_);
    if (on_heap()) std::allocator<Value>{}.deallocate(heap_, capacity_);
  }

  void take(SmallVector& other) noexcept {
    size_ = std::exchange(other.size_, 0);
    capacity_ = std::exchange(other.capacity_, Inline);
    if (on_heap()) {
      heap_ = other.heap_;
    } else if constexpr (moves_whole) {
      std::memcpy(local_, other.local_, sizeof local_);
    } else {
      std::uninitialized_move_n(other.data(), size_, data());
      std::destroy_n(other.data(), size_);
    }
  }

  union {
    Value* heap_;
    // NOLINTNEXTLINE(bugprone-sizeof-expression): as above.
    alignas(Value) std::byte local_[Inline * sizeof(Value)];
  };
  std::uint32_t size_ = 0;
  std::uint32_t capacity_ = Inline;
};

}  // namespace cudag::detail
