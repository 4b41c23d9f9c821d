#pragma once

#include <cudag/detail/number.hpp>
#include <cudag/detail/op.hpp>
#include <typeinfo>

// A view is a pack that the library can inspect, to learn which bytes a node accesses through the view.

namespace cudag::detail {

/// The fields of a view's call, each of which is an argument.
struct ViewFields {
  std::byte* data = nullptr;  ///< With `bytes`, the underlying buffer.
  std::size_t bytes = 0;
  std::byte* other = nullptr;  ///< With `other_bytes`, the buffer for odd passes.
  std::size_t other_bytes = 0;
  std::size_t offset =
      0;  ///< With `count`, the elements of a slice. For a span, `count` holds its `SpanType*`.
  std::size_t count = 0;
  std::uint64_t pass = 0;
  std::uint32_t element_bytes = 0;
  std::uint32_t type = 0;  ///< The `NumberType` of a locator.
};

constexpr Site view_site(std::size_t position, Access access = Access::write) noexcept {
  return {static_cast<std::uint32_t>(position), static_cast<std::uint16_t>(position / sizeof(std::size_t)),
          access};
}

/// The result of a view. `slice` and `alternate` yield a pointer and a size, so other views can take them.
enum class ViewKind : unsigned char {
  slice,
  alternate,
  pointer,
  span,
  locator,  ///< Locates the buffer's only element.
};

/// Builds the pack call for a view of `buffer`.
template <class Buf>
Op view_call(const Buf& buffer, Access access = Access::write) {
  Op call{NodeKind::empty, sizeof(ViewFields)};
  Binder<Buf>::bind_region(call, view_site(0, access), buffer);
  store(&call.fields[offsetof(ViewFields, element_bytes)],
        std::uint32_t{sizeof(typename Binder<Buf>::Element)});  // NOLINT(bugprone-sizeof-expression)
  return call;
}

/// Throws `Errc::bad_argument` for a locator of a buffer that is known not to have one element.
CUDAG_API ResourcePtr make_view(ViewKind kind, Op&& call, NumberType type = NumberType::other);

/// An argument that the device reads when the node starts: a `value_at`, or the index of a loop.
template <class Arg>
concept ReadAtStart = requires { Binder<std::remove_cvref_t<Arg>>::read_at_start; };

/// Appends a record after the kernel's last argument for each argument that is `ReadAtStart`.
CUDAG_API void place_feeds(Op& kernel);

/// `std::span`, `cuda::std::span` and their like, of any length.
template <class Formal>
concept SpanLike = requires { typename Formal::element_type; } && Formal::extent == SIZE_MAX &&
                   sizeof(Formal) == 2 * sizeof(std::size_t) && std::is_trivially_copyable_v<Formal> &&
                   std::is_constructible_v<Formal, typename Formal::element_type*, std::size_t>;

struct SpanType {
  const std::type_info* pointer;  ///< The type of a pointer to a non-const element.
  std::uint32_t element_bytes;
  void (*make)(std::byte* data, std::size_t size, std::byte* out);
};

template <class Formal, class Element = typename Formal::element_type>
void make_span(std::byte* data, std::size_t size, std::byte* out) {
  store(out, Formal(reinterpret_cast<Element*>(data), size));
}

template <class Formal, class Element = std::remove_cv_t<typename Formal::element_type>>
inline constexpr SpanType span_type{&typeid(Element*), sizeof(Element),
                                    &make_span<Formal>};  // NOLINT(bugprone-sizeof-expression)

CUDAG_API ResourcePtr make_span_view(Op&& call, const SpanType& type);

/// A buffer that serves as a parameter of type `Formal`, which is a span.
template <class Arg, class Formal>
concept SpanSource = SpanLike<Formal> && std::is_same_v<typename Binder<std::remove_cvref_t<Arg>>::Element,
                                                        std::remove_const_t<typename Formal::element_type>>;

}  // namespace cudag::detail
