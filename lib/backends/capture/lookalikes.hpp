#pragma once

#include <cstddef>
#include <cstdint>
#include <cudag/launch_config.hpp>
#include <span>
#include <unordered_set>
#include <vector>

namespace cudag::detail {

/// Knows the values that the usual arithmetic makes of placeholders. Each question has a chance of a few in
/// a million, or less, to take a value of the caller's own for one.
class Lookalikes {
 public:
  /// Arithmetic and conversions keep the payload of a NaN. These are its first 22 bits.
  void add_payload(std::uint32_t payload) { payloads_.insert(payload); }
  void add_integer(std::int64_t n);
  /// A `double` in a struct is made of two words, and so is no NaN.
  void add_members(std::span<const std::byte> pattern);

  [[nodiscard]] bool empty() const noexcept { return payloads_.empty(); }

  [[nodiscard]] bool in_argument(std::span<const std::byte> bytes) const;
  [[nodiscard]] bool in_grid(Dim grid, Dim block) const;
  [[nodiscard]] bool in_size(std::size_t bytes) const;
  /// Whether `bytes` is some rows or elements times an integer, as a size or an offset would be.
  [[nodiscard]] bool is_multiple(std::uint64_t bytes) const;

 private:
  struct Near {
    std::uint64_t value;
    std::uint64_t slack;
  };

  /// `reach` bounds the slack. A word inside a struct gets little, since structs have so many.
  template <class Word>
  [[nodiscard]] bool is_one(Word word, std::uint64_t reach) const;

  [[nodiscard]] bool is_scaled_member(double value) const;

  std::unordered_set<std::uint32_t> payloads_;
  std::vector<std::int64_t> integers_;
  std::vector<Near> near_;
  std::vector<std::uint64_t> doubles_;
  std::vector<double> members_;
};

}  // namespace cudag::detail
