#pragma once

#include <vector_types.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>

// Numbers whose type is known only at run time. The library's own kernels read this file too.

namespace cudag::detail {

enum class NumberType : unsigned char { other, boolean, u8, u16, u32, u64, i8, i16, i32, i64, f32, f64 };

constexpr NumberType integer_type(std::size_t size, bool is_signed) noexcept {
  if (size > sizeof(std::uint64_t)) return NumberType::other;
  auto type = static_cast<unsigned char>(is_signed ? NumberType::i8 : NumberType::u8);
  for (; size > 1; size /= 2) ++type;
  return static_cast<NumberType>(type);
}

template <class Value>
constexpr NumberType number_type() noexcept {
  if constexpr (std::is_same_v<Value, bool>) {
    return NumberType::boolean;
  } else if constexpr (std::is_integral_v<Value>) {
    return integer_type(sizeof(Value), std::is_signed_v<Value>);
  } else if constexpr (std::is_same_v<Value, float>) {
    return NumberType::f32;
  } else {
    return std::is_same_v<Value, double> ? NumberType::f64 : NumberType::other;
  }
}

/// A locator is a 64-bit word that says where a value is. From the top, a locator holds this bit, the value's
/// type and its address. Every count is less than this bit, so one word can hold either a count or a locator.
inline constexpr std::uint64_t locator_bit = std::uint64_t{1} << 62U;
inline constexpr unsigned locator_address_bits = 57;

constexpr std::uint64_t make_locator(std::uint64_t address, NumberType type) noexcept {
  return locator_bit | std::uint64_t{static_cast<unsigned char>(type)} << locator_address_bits | address;
}

__host__ __device__ inline NumberType located_type(std::uint64_t locator) noexcept {
  return static_cast<NumberType>((locator & ~locator_bit) >> locator_address_bits);
}

template <class Value>
__host__ __device__ const Value* located_as(std::uint64_t locator) noexcept {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<const Value*>(locator & ((std::uint64_t{1} << locator_address_bits) - 1));
}

/// Reads the integer that `locator` points to, and sign-extends a signed one.
__host__ __device__ inline std::uint64_t located_integer(std::uint64_t locator) noexcept {
  const NumberType type = located_type(locator);
  if (type == NumberType::u32) return *located_as<std::uint32_t>(locator);
  if (type == NumberType::i32) return static_cast<std::uint64_t>(*located_as<std::int32_t>(locator));
  if (type == NumberType::u64 || type == NumberType::i64) return *located_as<std::uint64_t>(locator);
  if (type == NumberType::u16) return *located_as<std::uint16_t>(locator);
  if (type == NumberType::i16) return static_cast<std::uint64_t>(*located_as<std::int16_t>(locator));
  if (type == NumberType::i8) return static_cast<std::uint64_t>(*located_as<std::int8_t>(locator));
  return *located_as<std::uint8_t>(locator);
}

/// Returns `word` if it is a count, or else the count that it locates. A negative count reads as 0, as in a
/// `for` loop.
__host__ __device__ inline std::size_t count_now(std::uint64_t word) noexcept {
  if (word < locator_bit) return word;
  const std::uint64_t count = located_integer(word);
  return located_type(word) >= NumberType::i8 && static_cast<std::int64_t>(count) < 0 ? 0 : count;
}

}  // namespace cudag::detail
