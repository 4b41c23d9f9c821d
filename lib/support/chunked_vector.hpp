#pragma once

#include <cstdint>
#include <vector>

namespace cudag::detail {

/// A vector that grows in small chunks, so that a large one wastes no space and never moves its
/// elements. The first chunk grows gradually, so that a small one stays small; until it is full,
/// growing invalidates references.
template <class T>
class ChunkedVector {
 public:
  [[nodiscard]] std::uint32_t size() const noexcept { return size_; }
  T& operator[](std::uint32_t i) noexcept { return chunks_[i / chunk][i % chunk]; }
  const T& operator[](std::uint32_t i) const noexcept { return chunks_[i / chunk][i % chunk]; }

  template <class... A>
  T& emplace_back(A&&... args) {
    if (size_ / chunk == chunks_.size()) {
      std::vector<T> next;
      if (size_ > 0) next.reserve(chunk);
      chunks_.push_back(std::move(next));
    }
    T& added = chunks_.back().emplace_back(std::forward<A>(args)...);
    ++size_;
    return added;
  }

 private:
  static constexpr std::uint32_t chunk = 64;

  std::vector<std::vector<T>> chunks_;
  std::uint32_t size_ = 0;
};

/// Makes room for `more` elements, keeping growth geometric.
template <class T>
void reserve_more(std::vector<T>& vector, std::size_t more) {
  const std::size_t needed = vector.size() + more;
  if (needed > vector.capacity()) vector.reserve(needed + vector.size());
}

}  // namespace cudag::detail
