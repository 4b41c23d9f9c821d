#pragma once

#include <cudag/detail/bind_count.hpp>

namespace cudag::detail {

struct CheckedProduct {
  std::size_t operator()(Count x, Count y, Count z) const {
    return CheckedCount{}(byte_count(byte_count(x.value, y.value), z.value));
  }
};

/// The extents `{nx, ny}` or `{nx, ny, nz}`, stored as the first `Rank` arguments of a kernel: their product,
/// and then every extent but the last.
template <std::size_t Rank>
struct Extents {
  template <HostCount Width, HostCount Height>
    requires(Rank == 2)
  Extents(const Width& nx, const Height& ny) {
    bind_product(nx, ny, 1);
    bind_count(op, {sizeof(std::size_t), 1}, nx);
  }

  template <HostCount Width, HostCount Height, HostCount Depth>
    requires(Rank == 3)
  Extents(const Width& nx, const Height& ny, const Depth& nz) {
    bind_product(nx, ny, nz);
    bind_count(op, {sizeof(std::size_t), 1}, nx);
    bind_count(op, {2 * sizeof(std::size_t), 2}, ny);
  }

  template <class... Size, class Mistake = mistake::the_extents::must_be_integers_that_the_host_knows>
    requires(sizeof...(Size) == Rank && !(HostCount<Size> && ...))
  Extents(const Size&...) = delete;

  Op op{NodeKind::empty, Rank * sizeof(std::size_t)};

 private:
  template <class... Number>
  void bind_product(const Number&... sizes) {
    if constexpr ((SymbolicArgument<Number> || ...)) {
      bind_value(op, {0, 0},
                 make_pack<std::size_t>(Signature<Resolved<Number>...>{}, CheckedProduct{}, sizes...));
    } else {
      store(op.fields.data(), CheckedProduct{}(sizes...));
    }
  }
};

}  // namespace cudag::detail
