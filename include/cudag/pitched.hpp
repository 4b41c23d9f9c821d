#pragma once

#include <cstddef>
#include <cudag/detail/operand.hpp>

namespace cudag {

/// A 2D or 3D block inside a larger array, counted in elements.
struct PitchedShape {
  std::size_t width = 0;
  std::size_t height = 1;
  std::size_t depth = 1;
  std::size_t row_pitch = 0;    ///< From one row to the next. 0 means `width`.
  std::size_t slice_pitch = 0;  ///< From one slice to the next: whole rows. 0 means `height` rows.

  friend constexpr bool operator==(const PitchedShape&, const PitchedShape&) = default;
};

/// An operand of `copy` or `fill` that skips the gaps between rows. `pitched` makes one.
template <class Given>
struct Pitched {
  Given operand;
  PitchedShape shape;
};

/// The block of `operand` that starts at its first element. Slice it to start elsewhere.
template <detail::Operand Given>
auto pitched(Given&& operand, PitchedShape shape) {
  if constexpr (detail::BufferLike<Given>) {
    return Pitched<std::remove_cvref_t<Given>>{operand, shape};
  } else {
    return Pitched<std::span<detail::ElementOf<Given>>>{{std::data(operand), std::size(operand)}, shape};
  }
}

namespace detail {

/// Fills in the defaults and converts to bytes. Throws `Errc::bad_argument` if rows or slices overlap.
CUDAG_API Pitch make_pitch(const PitchedShape& shape, std::size_t element_bytes);

template <class Given>
struct OperandTraits<Pitched<Given>> {
  using Element = ElementOf<Given>;
  static constexpr bool borrowed = true;
  static void bind(Op& op, Site site, const Pitched<Given>& pitched) {
    OperandTraits<Given>::bind(op, site, pitched.operand);
    store(op.fields.data() + site.position + offsetof(Region, pitch),
          make_pitch(pitched.shape, sizeof(Element)));
  }
};

}  // namespace detail
}  // namespace cudag
