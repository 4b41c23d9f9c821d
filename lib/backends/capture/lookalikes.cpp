#include "backends/capture/lookalikes.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cudag/detail/op.hpp>

namespace cudag::detail {
namespace {

constexpr std::uint64_t widest_slack = 4096;
constexpr std::uint64_t slack_in_struct = 2;
constexpr std::uint64_t largest_factor = 16;
constexpr std::size_t most_partners = 4;
constexpr double huge = 1e290;

/// The distance on the ring of `Word`.
template <class Word>
std::uint64_t apart(Word a, std::uint64_t b) noexcept {
  return std::min(static_cast<Word>(a - b), static_cast<Word>(b - a));
}

}  // namespace

void Lookalikes::add_integer(std::int64_t n) {
  constexpr std::uint64_t common_up_to = 1U << 20U;
  const auto add = [this](std::uint64_t value, std::uint64_t slack) {
    if (apart(static_cast<std::uint32_t>(value), 0) > common_up_to) near_.push_back({value, slack});
  };
  const auto bits = static_cast<std::uint64_t>(n);
  for (std::size_t i = 0; i < std::min(integers_.size(), most_partners); ++i) {
    const auto other = static_cast<std::uint64_t>(integers_[i]);
    for (const std::uint64_t value : {bits * other, bits + other}) add(value, 0);
  }
  integers_.push_back(n);
  add(bits, widest_slack);
  add(0 - bits, 2);
  add(bits * bits, 0);
  for (const std::uint64_t factor : {2U, 3U, 4U, 8U, 16U}) add(bits * factor, factor);
  for (std::uint64_t factor = 5; factor <= largest_factor; ++factor) add(bits * factor, 0);
  for (const int divisor : {2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 32, 64, 100, 128, 256, 512, 1000, 1024})
    add(static_cast<std::uint64_t>(n / divisor), 1);
  const auto real = static_cast<double>(n);
  for (const double value : {real, 1 / real}) {
    doubles_.push_back(std::bit_cast<std::uint64_t>(value));
    add(std::bit_cast<std::uint32_t>(static_cast<float>(value)), 2);
  }
}

void Lookalikes::add_members(std::span<const std::byte> pattern) {
  for (std::size_t at = 0; at + sizeof(double) <= pattern.size(); at += sizeof(double)) {
    if (const auto member = load<double>(&pattern[at]); std::isfinite(member) && member > huge)
      members_.push_back(member);
  }
}

bool Lookalikes::is_scaled_member(double value) const {
  const auto has_few_digits = [](double factor) {
    const double digits = factor * std::pow(10.0, 3 - std::floor(std::log10(factor)));
    return std::abs(digits - std::round(digits)) < 1e-10;
  };
  return std::abs(value) > huge && std::ranges::any_of(members_, [&](double member) {
           return has_few_digits(std::abs(value / member)) || has_few_digits(std::abs(member / value));
         });
}

bool Lookalikes::is_multiple(std::uint64_t bytes) const {
  constexpr std::int64_t longest_row = std::int64_t{1} << 24U;
  const auto value = static_cast<std::int64_t>(bytes);
  return std::ranges::any_of(integers_, [value](std::int64_t n) {
    return n != 0 && n != -1 && value % n == 0 && value != 0 && std::abs(value / n) <= longest_row;
  });
}

template <class Word>
bool Lookalikes::is_one(Word word, std::uint64_t reach) const {
  constexpr unsigned payload_bits = 22;
  constexpr unsigned fraction_bits = sizeof(Word) == sizeof(float) ? 23 : 52;
  constexpr Word exponent = Word{~Word{0}} >> 1U >> fraction_bits << fraction_bits;
  const auto payload =
      static_cast<std::uint32_t>(word >> (fraction_bits - 1 - payload_bits)) % (1U << payload_bits);
  if ((word & exponent) == exponent && payloads_.contains(payload)) return true;
  if constexpr (sizeof(Word) == sizeof(double)) {
    if (std::ranges::count(doubles_, word) > 0 || is_multiple(word) ||
        is_scaled_member(std::bit_cast<double>(word)))
      return true;
  }
  return std::ranges::any_of(
      near_, [&](Near near) { return apart(word, near.value) <= std::min(near.slack, reach); });
}

bool Lookalikes::in_argument(std::span<const std::byte> bytes) const {
  const auto any = [&]<class Word>(Word /*type*/) {
    const std::uint64_t reach = bytes.size() == sizeof(Word) ? widest_slack : slack_in_struct;
    for (std::size_t at = 0; at + sizeof(Word) <= bytes.size(); at += sizeof(Word)) {
      if (is_one(load<Word>(&bytes[at]), reach)) return true;
    }
    return false;
  };
  return any(std::uint32_t{}) || any(std::uint64_t{});
}

bool Lookalikes::in_grid(Dim grid, Dim block) const {
  constexpr unsigned common_up_to = 1U << 17U;
  constexpr std::uint64_t most_for_a_block = 1U << 13U;
  if (grid.x <= common_up_to) return false;
  return std::ranges::any_of(integers_, [&](std::int64_t n) {
    for (const std::uint64_t unit :
         {std::uint64_t{1}, std::uint64_t{block.x}, std::uint64_t{block.volume()}}) {
      for (std::uint64_t share = unit; share != 0 && share <= most_for_a_block;
           share += share < largest_factor * unit ? unit : share) {
        if (apart(grid.x, static_cast<std::uint64_t>(n) / share) <= 2) return true;
      }
    }
    return is_one(grid.x, widest_slack);
  });
}

bool Lookalikes::in_size(std::size_t bytes) const { return is_one(std::uint64_t{bytes}, widest_slack); }

}  // namespace cudag::detail
