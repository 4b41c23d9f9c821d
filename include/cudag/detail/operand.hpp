#pragma once

#include <cudag/access.hpp>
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

/// Each such node begins with the region that it acts on. Its source or value comes next.
inline constexpr Site target_site{0, 0, Access::write};
inline constexpr Site source_site{sizeof(Region), 1, Access::read};

template <class O>
struct OperandTraits {};

template <BufferLike B>
struct OperandTraits<B> {
  using Element = typename Binder<B>::Element;
  static constexpr bool borrowed = true;
  static void bind(Op& op, Site site, const B& buffer) { Binder<B>::bind_region(op, site, buffer); }
};

template <class C>
concept Container = !BufferLike<C> && requires(C& container) { std::span{container}; };

template <Container C>
struct OperandTraits<C> {
  using Element = std::remove_pointer_t<decltype(std::data(std::declval<C&>()))>;
  static constexpr bool borrowed = std::ranges::enable_borrowed_range<std::remove_cv_t<C>>;
  static void bind(Op& op, Site site, const C& container) {
    store(op.fields.data() + site.position, std::data(container));
    store(op.fields.data() + site.position + offsetof(Region, bytes), std::size(container) * sizeof(Element));
  }
};

// A container's constness reaches its elements, and a handle's does not.
template <class O>
using TraitsOf =
    OperandTraits<std::conditional_t<Container<O>, std::remove_reference_t<O>, std::remove_cvref_t<O>>>;

template <class O>
using ElementOf = typename TraitsOf<O>::Element;

/// A buffer, a span or a named container. A temporary container would be gone before the launch.
template <class O>
concept Operand = requires { typename TraitsOf<O>::Element; } && std::is_trivially_copyable_v<ElementOf<O>> &&
                  (std::is_lvalue_reference_v<O> || TraitsOf<O>::borrowed);

template <class O>
concept Target = Operand<O> && !std::is_const_v<ElementOf<O>>;

template <class S, class D>
concept SourceFor = Operand<S> && std::is_same_v<std::remove_const_t<ElementOf<S>>, ElementOf<D>>;

template <class V, class D>
concept ValueFor = std::is_convertible_v<Resolved<V>, ElementOf<D>>;

/// A one-element operand of a memory operation.
template <class O>
concept Word = Operand<O> && std::is_integral_v<ElementOf<O>> &&
               (sizeof(ElementOf<O>) == 4 || sizeof(ElementOf<O>) == 8);

template <class O>
Op operand_op(NodeKind kind, std::size_t more_bytes, const std::remove_reference_t<O>& operand,
              Site site = target_site) {
  Op op{kind, sizeof(Region) + more_bytes};
  TraitsOf<O>::bind(op, site, operand);
  return op;
}

template <class D, class S>
Op copy_op(D&& dst, S&& src) {
  Op op = operand_op<D>(NodeKind::copy, sizeof(Region), dst);
  TraitsOf<S>::bind(op, source_site, src);
  return op;
}

/// A fill or a memory operation. The size of its fields gives the size of an element.
template <class D, class V>
Op value_op(NodeKind kind, D&& dst, V&& value, Access access = Access::write) {
  using Element = std::remove_const_t<ElementOf<D>>;
  Op op = operand_op<D>(kind, describe<Element>().size, dst, {0, 0, access});
  bind_argument<Element>(op, source_site, std::forward<V>(value));
  return op;
}

}  // namespace cudag::detail
