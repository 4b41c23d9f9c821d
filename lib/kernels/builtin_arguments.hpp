#pragma once

#include <cstddef>
#include <cstdint>
#include <cudag/detail/number.hpp>

// The argument types of the library's own kernels. Both nvcc and the host compiler read this file.

namespace cudag::detail {

/// What a fill kernel or a copy kernel does besides moving bytes.
struct TransferFlags {
  bool triggers = false;  ///< Lets a programmatic successor start before this kernel ends.
  bool fences = false;    ///< Makes the stores of earlier kernels visible to the host before its own.
};

/// The argument of the kernels in which each thread moves one unit of one row. Their code is short, and this
/// struct fits one line of the constant cache. That starts them 0.3 microseconds sooner than `Transfer` does.
struct alignas(16) RowTransfer {
  std::byte* to;
  /// A word in pinned memory that the kernel sets to 1 once its stores are visible to the host, or null. Only
  /// a grid of one block may have one.
  std::uint32_t* done;
  /// For a copy, the address of the source and its pitch. For a fill, 16 bytes of the pattern.
  std::uint64_t source[2];  // NOLINT(*-avoid-c-arrays): device code cannot call std::array.
  std::uint32_t pitch;
  std::uint32_t units;  ///< In each row.
  std::uint32_t height;
  TransferFlags flags;
  std::uint16_t unused;
};

/// One operand of a `Transfer`. The pitches are in bytes.
struct TransferSide {
  std::byte* data;
  std::size_t row;
  std::size_t slice;
};

/// The first argument of the kernels that fill or copy any region. The pattern of a fill is the second.
struct Transfer {
  TransferSide to;
  TransferSide from;  ///< A fill has none.
  std::size_t width;  ///< In bytes.
  std::size_t height;
  std::size_t depth;
  std::uint32_t period;  ///< The bytes of a fill's pattern, which starts at the first aligned address.
  std::uint8_t unit;     ///< The bytes in each access to the aligned part of a row: 1, 4 or 16.
  std::uint8_t head;     ///< The bytes of each row that come before its aligned part.
  TransferFlags flags;
};

static_assert(sizeof(Transfer) % 16 == 0, "the pattern follows without a gap");

template <std::size_t Bytes>
struct alignas(16) Blob {
  std::byte bytes[Bytes];  // NOLINT(*-avoid-c-arrays): device code cannot call std::array.
};

inline constexpr std::size_t small_pattern = 64;
inline constexpr std::size_t large_pattern = 32000;  // Kernel arguments are limited to just under 32 KiB.
inline constexpr std::size_t largest_broadcast = 128;

/// A place in a device-updatable node's arguments.
struct PatchTarget {
  void* node;
  std::uint32_t offset;
  std::uint32_t bytes;
};

/// A few bytes of a device-updatable node's arguments. A thread sets bytes one by one, so each piece gets its
/// own thread.
struct alignas(16) ArgumentPiece {
  static constexpr std::uint32_t most_bytes = 16;

  PatchTarget target;
  std::byte value[most_bytes];
};

/// Calls `visit` with a zero of the given type. Does nothing for `NumberType::other`.
template <class Visit>
__host__ __device__ void with_number_type(NumberType type, const Visit& visit) {
  // clang-format off
  switch (type) {
    case NumberType::other: return;
    case NumberType::boolean: return visit(false);
    case NumberType::u8: return visit(std::uint8_t{});
    case NumberType::u16: return visit(std::uint16_t{});
    case NumberType::u32: return visit(std::uint32_t{});
    case NumberType::u64: return visit(std::uint64_t{});
    case NumberType::i8: return visit(std::int8_t{});
    case NumberType::i16: return visit(std::int16_t{});
    case NumberType::i32: return visit(std::int32_t{});
    case NumberType::i64: return visit(std::int64_t{});
    case NumberType::f32: return visit(float{});
    case NumberType::f64: return visit(double{});
  }
  // clang-format on
}

/// Returns a pointer to the value at `locator`, as a `type`. A number that needs converting is stored in
/// `room`.
__host__ __device__ inline const void* fed_value(std::uint64_t locator, NumberType type,
                                                 std::uint64_t& room) {
  const NumberType from = located_type(locator);
  if (from == type || from == NumberType::other || type == NumberType::other)
    return located_as<void>(locator);
  with_number_type(from, [&](auto source) {
    source = *located_as<decltype(source)>(locator);
    with_number_type(type, [&](auto target) {
      target = static_cast<decltype(target)>(source);  // NOLINT(bugprone-signed-char-misuse)
      __builtin_memcpy(&room, &target, sizeof target);
    });
  });
  return &room;
}

/// An argument that a kernel gets from memory.
struct Feed {
  std::uint64_t locator;
  std::uint16_t offset;
  std::uint16_t bytes;
  std::uint32_t type;  ///< The `NumberType` of the parameter.
};

inline constexpr std::size_t most_feeds = 16;

struct Feeds {
  void* node;
  std::uint64_t count;  ///< The locator of a `for_each`'s count, or 0.
  std::uint64_t size;
  Feed list[most_feeds];  // NOLINT(*-avoid-c-arrays)
};

/// The argument of the kernel that counts the passes of a repeat node, which is made of up to three loops.
struct PassCount {
  static constexpr int most_loops = 3;

  std::uint64_t* state;  ///< The remaining passes, followed by the next pass indices as `unsigned`.
  std::uint64_t passes;  ///< The total number of passes, or its locator.
  std::uint64_t conditions[most_loops];  // NOLINT(*-avoid-c-arrays)
  unsigned widths[most_loops];           // NOLINT(*-avoid-c-arrays): the passes in each loop's body, or 0.
  unsigned done;                         ///< The passes that have just ended. Zero starts the count.
  std::uint64_t indices;
};

template <class SetCondition>
__host__ __device__ void count_passes(const PassCount& counter, const SetCondition& set) {
  const std::uint64_t left = *counter.state =
      counter.done == 0 ? count_now(counter.passes) : *counter.state - counter.done;
  for (int i = 0; i < PassCount::most_loops; ++i) {
    if (counter.widths[i] != 0) set(counter.conditions[i], left >= counter.widths[i] ? 1U : 0U);
  }
  if (counter.indices == 0) return;
  auto* index = reinterpret_cast<unsigned*>(counter.state + 1);
  const unsigned first = counter.done == 0 ? 0 : *index + counter.done;
  for (unsigned i = 0; i < counter.indices; ++i) index[i] = first + i;
}

/// Reads the integer at `locator` as the value of a condition, saturating at the largest `unsigned`.
__host__ __device__ inline unsigned condition_at(std::uint64_t locator) {
  const std::uint64_t value = located_integer(locator);
  return value > ~0U ? ~0U : static_cast<unsigned>(value);
}

}  // namespace cudag::detail
