#pragma once

#include <cudag/access.hpp>
#include <cudag/detail/runtime.hpp>
#include <iterator>
#include <span>

namespace cudag::detail {

/// The rows of a pitched operand, in bytes. All zero for a plain one.
struct Pitch {
  std::size_t width = 0;
  std::size_t height = 0;
  std::size_t depth = 0;
  std::size_t row = 0;
  std::size_t slice = 0;

  friend bool operator==(const Pitch&, const Pitch&) = default;
};

/// An operand as it lies in the fields of a copy, a fill or a memory operation.
struct Region {
  std::byte* data = nullptr;
  std::size_t bytes = 0;
  Pitch pitch;
};

/// The fields of those nodes begin with the target region. The source or the value comes next.
inline constexpr Site target_site{0, 0, Access::write};
inline constexpr Site source_site{sizeof(Region), 1, Access::read};

template <class Given>
struct OperandTraits {};

template <BufferLike Buf>
struct OperandTraits<Buf> {
  using Element = typename Binder<Buf>::Element;
  static constexpr bool borrowed = true;
  static void bind(Op& op, Site site, const Buf& buffer) { Binder<Buf>::bind_region(op, site, buffer); }
};

template <class Range>
concept Container = !BufferLike<Range> && requires(Range& container) { std::span{container}; };

template <Container Range>
struct OperandTraits<Range> {
  using Element = std::remove_pointer_t<decltype(std::data(std::declval<Range&>()))>;
  static constexpr bool borrowed = std::ranges::enable_borrowed_range<std::remove_cv_t<Range>>;
  static void bind(Op& op, Site site, const Range& container) {
    store(op.fields.data() + site.position, std::data(container));
    store(op.fields.data() + site.position + offsetof(Region, bytes), std::size(container) * sizeof(Element));
    bind_variables(op, site, variable_calls());
  }
};

// A container's constness reaches its elements, and a handle's does not.
template <class Given>
using TraitsOf = OperandTraits<
    std::conditional_t<Container<Given>, std::remove_reference_t<Given>, std::remove_cvref_t<Given>>>;

template <class Given>
using ElementOf = typename TraitsOf<Given>::Element;

/// A buffer, a span or a named container. A temporary container would be gone before the launch.
template <class Given>
concept Operand =
    requires { typename TraitsOf<Given>::Element; } && std::is_trivially_copyable_v<ElementOf<Given>> &&
    (std::is_lvalue_reference_v<Given> || TraitsOf<Given>::borrowed);

template <class Given>
concept Target = Operand<Given> && !std::is_const_v<ElementOf<Given>>;

template <class Src, class Dst>
concept SourceFor = Operand<Src> && std::is_same_v<std::remove_const_t<ElementOf<Src>>, ElementOf<Dst>>;

template <class Value, class Dst>
concept ValueFor = std::is_convertible_v<Resolved<Value>, ElementOf<Dst>>;

/// A one-element operand of a memory operation.
template <class Given>
concept Word = Operand<Given> && std::is_integral_v<ElementOf<Given>> &&
               (sizeof(ElementOf<Given>) == 4 || sizeof(ElementOf<Given>) == 8);

template <class Given>
Op operand_op(NodeKind kind, std::size_t more_bytes, const std::remove_reference_t<Given>& operand,
              Site site = target_site) {
  Op op{kind, sizeof(Region) + more_bytes};
  TraitsOf<Given>::bind(op, site, operand);
  return op;
}

template <class Dst, class Src>
void write_copy(Op& op, Dst&& dst, Src&& src) {
  op.start(NodeKind::copy, 2 * sizeof(Region));
  TraitsOf<Dst>::bind(op, target_site, dst);
  TraitsOf<Src>::bind(op, source_site, src);
}

template <class Dst, class Src>
Op copy_op(Dst&& dst, Src&& src) {
  Op op;
  write_copy(op, dst, src);
  return op;
}

/// Writes a fill or a memory operation. The element size is implied by the size of the fields.
template <class Dst, class Value>
void write_valued(Op& op, NodeKind kind, Dst&& dst, Value&& value, Access access = Access::write) {
  check_known_to_host<Dst, Value>();
  using Element = std::remove_const_t<ElementOf<Dst>>;
  op.start(kind, sizeof(Region) + describe<Element>().size);
  TraitsOf<Dst>::bind(op, {0, 0, access}, dst);
  bind_argument<Element>(op, source_site, std::forward<Value>(value));
}

template <class Dst, class Value>
Op value_op(NodeKind kind, Dst&& dst, Value&& value, Access access = Access::write) {
  Op op;
  write_valued(op, kind, dst, std::forward<Value>(value), access);
  return op;
}

}  // namespace cudag::detail
