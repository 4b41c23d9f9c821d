#pragma once

#include <cudag/buffer.hpp>
#include <cudag/detail/kernel_op.hpp>
#include <cudag/detail/seen_addresses.hpp>

// A plain call is a kernel launch that takes only values and buffers, as most do. The call is built on the
// stack, in a layout known at compile time. A recorder that has seen the call before needs no `Op`, and takes
// about half the time.

namespace cudag::detail {

struct BufferArgument {
  const Slice* slice;  ///< The slice's `memory` is never null.
  Site site;
};

struct PlainCall {
  const Routine& routine;
  std::span<std::byte> fields;  ///< Complete but for the launch configuration.
  std::span<const BufferArgument> buffers;
};

/// Excludes types that merely convert to a `Buffer`, since the temporary's slice would be destroyed before
/// the call is compared.
template <class Arg>
concept IsBuffer = std::derived_from<Arg, Buffer<typename Arg::value_type>>;

template <class Arg, class Formal>
concept PlainArgument = (!SymbolicArgument<Arg> && Plain<Formal>) ||
                        (IsBuffer<std::remove_cvref_t<Arg>> && same_bytes<Resolved<Arg>, Formal>);

template <class List, class... Arg>
inline constexpr bool is_plain_call = false;
template <class... Formal, class... Arg>
  requires(sizeof...(Formal) == sizeof...(Arg))
inline constexpr bool is_plain_call<Signature<Formal...>, Arg...> = (PlainArgument<Arg, Formal> && ...);

/// Holds the fields and buffers that `bind_arguments` would write into an op.
template <class... Formal>
class PlainArguments {
 public:
  template <class... Arg>
  explicit PlainArguments(Signature<Formal...>, Arg&&... args) {
    [[maybe_unused]] std::uint16_t index = 0;
    (put<Formal>(index++, std::forward<Arg>(args)), ...);
  }

  /// The buffers among the arguments must outlive the returned call.
  [[nodiscard]] PlainCall of(const Routine& routine) noexcept {
    return {routine, fields_, {buffers_.data(), buffer_count_}};
  }

  /// Calls `visit` with each word that may be a raw pointer. `Arg...` are the types of the arguments.
  template <class... Arg, class Visit>
  [[gnu::always_inline]] void for_each_raw_pointer(const Visit& visit) const {
    [[maybe_unused]] std::size_t index = 0;
    (visit_words<Formal, Arg>(Signature<Formal...>::parameters[index++], visit), ...);
  }

 private:
  template <class Wanted, class Arg, class Visit>
  [[gnu::always_inline]] void visit_words(const Parameter& parameter, const Visit& visit) const {
    [[maybe_unused]] const std::byte* value = fields_.data() + launch_fields_bytes + parameter.offset;
    if constexpr (!SymbolicArgument<Arg> && std::is_pointer_v<Wanted>) {
      visit(load<std::uintptr_t>(value));
    } else if constexpr (!SymbolicArgument<Arg> && std::is_class_v<Wanted>) {
      for (std::size_t at = 0; at + sizeof(void*) <= parameter.size; at += sizeof(void*)) {
        if (const auto word = load<std::uintptr_t>(value + at); may_be_address(word)) visit(word);
      }
    }
  }

  template <class Wanted, class Arg>
  [[gnu::always_inline]] void put(std::uint16_t index, Arg&& argument) {
    const Parameter& parameter = Signature<Formal...>::parameters[index];
    const Site site{launch_fields_bytes + parameter.offset, index, parameter.access()};
    if constexpr (SymbolicArgument<Arg>) {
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
};

}  // namespace cudag::detail
