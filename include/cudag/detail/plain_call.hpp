#pragma once

#include <cudag/buffer.hpp>
#include <cudag/detail/kernel_op.hpp>

// A kernel's call that takes only values and buffers, as most do. It lies on the stack, in a layout that the
// compiler knows. A recorder that has seen it before then needs no `Op`, and takes about half the time.

namespace cudag::detail {

struct BufferArgument {
  const Slice* slice;  ///< It has memory.
  Site site;
};

/// The positions in a call's fields that may hold a raw pointer.
struct RawPlaces {
  std::span<const std::uint32_t> pointers;  ///< Parameters that are declared as one.
  std::span<const std::uint32_t> words;     ///< The parts of a struct.
};

template <class List, bool... IsValue>
struct RawPlacesIn;

template <class... Formal, bool... IsValue>
struct RawPlacesIn<Signature<Formal...>, IsValue...> {
  /// `Count...` has the number of words to take from the start of each parameter.
  template <std::size_t... Count>
  static constexpr auto positions() {
    std::array<std::uint32_t, (0 + ... + Count)> list{};
    [[maybe_unused]] std::size_t next = 0;
    [[maybe_unused]] std::size_t index = 0;
    for (const std::size_t count : std::array<std::size_t, sizeof...(Count)>{Count...}) {
      const std::uint32_t start = launch_fields_bytes + Signature<Formal...>::parameters[index++].offset;
      for (std::uint32_t word = 0; word < count; ++word)
        list[next++] = start + word * std::uint32_t{sizeof(void*)};
    }
    return list;
  }

  static constexpr auto pointers = positions<std::size_t{IsValue && std::is_pointer_v<Formal>}...>();
  static constexpr auto words =
      positions<(IsValue && std::is_class_v<Formal> ? describe<Formal>().size / sizeof(void*) : 0)...>();
  static constexpr RawPlaces places{pointers, words};
  static constexpr const RawPlaces* value = pointers.empty() && words.empty() ? nullptr : &places;
};

struct PlainCall {
  const Routine& routine;
  std::span<std::byte> fields;  ///< Complete but for the launch configuration.
  std::span<const BufferArgument> buffers;
  const RawPlaces* raw = nullptr;  ///< Null if there are none.
};

/// What only converts to one would give a slice that is gone before the call is compared.
template <class Arg>
concept IsBuffer = std::derived_from<Arg, Buffer<typename Arg::value_type>>;

template <class Arg, class Formal>
concept PlainArgument = (!StandIn<Arg> && Plain<Formal>) ||
                        (IsBuffer<std::remove_cvref_t<Arg>> && same_bytes<Resolved<Arg>, Formal>);

template <class List, class... Arg>
inline constexpr bool is_plain_call = false;
template <class... Formal, class... Arg>
  requires(sizeof...(Formal) == sizeof...(Arg))
inline constexpr bool is_plain_call<Signature<Formal...>, Arg...> = (PlainArgument<Arg, Formal> && ...);

/// What `bind_arguments` would write into an op.
template <class... Formal>
class PlainArguments {
 public:
  template <class... Arg>
  explicit PlainArguments(Signature<Formal...>, Arg&&... args)
      : raw_{RawPlacesIn<Signature<Formal...>, !StandIn<Arg>...>::value} {
    [[maybe_unused]] std::uint16_t index = 0;
    (put<Formal>(index++, std::forward<Arg>(args)), ...);
  }

  /// The buffers among the arguments must outlast it.
  [[nodiscard]] PlainCall of(const Routine& routine) noexcept {
    return {routine, fields_, {buffers_.data(), buffer_count_}, raw_};
  }

 private:
  template <class Wanted, class Arg>
  [[gnu::always_inline]] void put(std::uint16_t index, Arg&& argument) {
    const Parameter& parameter = Signature<Formal...>::parameters[index];
    const Site site{launch_fields_bytes + parameter.offset, index, parameter.access()};
    if constexpr (StandIn<Arg>) {
      const Slice& slice = slice_of(argument);
      store(fields_.data() + site.position, slice.data);
      if (slice.memory) buffers_[buffer_count_++] = {&slice, site};
    } else {
      store<Wanted>(fields_.data() + site.position, static_cast<Wanted>(std::forward<Arg>(argument)));
    }
  }

  std::array<std::byte, launch_fields_bytes + Signature<Formal...>::bytes> fields_{};
  std::array<BufferArgument, (0 + ... + std::is_pointer_v<Formal>)> buffers_;
  std::size_t buffer_count_ = 0;
  const RawPlaces* raw_;
};

}  // namespace cudag::detail
