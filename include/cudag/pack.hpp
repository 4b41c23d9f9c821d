#pragma once

#include <cudag/detail/bind.hpp>

namespace cudag {

/// Packs that take only numbers and give one, as arithmetic does, may nest to any depth, and follow this many
/// different `Param`s. Past that, `pack` and the operators throw `Errc::unsupported`.
inline constexpr std::size_t max_pack_params = 4096;

/// The limit for other packs and for slices: how many one argument may be made of, counting each use.
inline constexpr std::size_t max_pack_terms = 1024;

/// An argument of type `Computed` that is computed from others. `pack` makes one.
template <class Computed>
class Pack {
 public:
  explicit Pack(detail::ResourcePtr source) noexcept : source_{std::move(source)} {}
  Pack(const Pack&) = default;
  Pack& operator=(const Pack&) = default;

 private:
  friend struct detail::Binder<Pack>;

  detail::ResourcePtr source_;
};

/// An argument whose value is `fn(args...)`, with `args...` resolved as a kernel's are. They stay
/// owned, tracked and updated. `fn` runs on the host, any number of times, and must depend on
/// `args...` alone.
template <class Fn, class... Arg>
  requires std::invocable<const Fn&, detail::Resolved<Arg>...>
auto pack(Fn fn, Arg&&... args) {
  using Result = std::decay_t<std::invoke_result_t<const Fn&, detail::Resolved<Arg>...>>;
  static_assert(detail::Plain<Result>, "the function of a pack must give a trivially copyable value");
  using Stored = typename detail::Stored<detail::Declared<Fn>, Arg...>::type;
  return Pack<Result>{detail::make_pack<Result>(Stored{}, std::move(fn), std::forward<Arg>(args)...)};
}

namespace detail {
template <class Computed>
struct Binder<Pack<Computed>> {
  using Resolved = Computed;
  static void bind(Op& op, Site site, const Pack<Computed>& pack) { bind_value(op, site, pack.source_); }
};
}  // namespace detail

}  // namespace cudag
