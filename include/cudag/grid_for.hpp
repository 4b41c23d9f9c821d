#pragma once

#include <cudag/detail/bind_count.hpp>
#include <cudag/launch_config.hpp>
#include <cudag/pack.hpp>

namespace cudag {

namespace detail {

[[noreturn]] CUDAG_API void refuse_empty_block();

struct GridFor {
  template <class Number>
  LaunchConfig operator()(Number count, Dim block, std::size_t shared_bytes) const {
    const Count n{count};
    const std::size_t threads = block.volume();
    const Dim grid = n.value == 0 ? Dim{0, 0, 0} : Dim{(n.value - 1) / threads + 1};
    return {.grid = grid, .block = block, .shared_bytes = shared_bytes};
  }
};

template <>
inline constexpr PackRoutine::Purpose pack_purpose<GridFor> = PackRoutine::Purpose::grid;

/// A `Pack` or a `Param` of a `LaunchConfig`.
template <class Config>
concept VariableConfig =
    SymbolicArgument<Config> && !ReadAtStart<Config> && std::is_same_v<Resolved<Config>, LaunchConfig>;

/// Makes the configuration of `kernel` follow the one argument of `config`.
CUDAG_API void bind_config(Op& kernel, Op&& config);

template <VariableConfig Config>
Op configured(Op kernel, const Config& config) {
  bind_config(kernel, loose_arguments(config));
  return kernel;
}

}  // namespace detail

/// A line of enough blocks for `n` threads. For a `Param` or a `Pack` it gives a `Pack<LaunchConfig>`, and
/// for a number a `LaunchConfig`. No threads means no work, which a grid of `{0, 0, 0}` stands for.
template <detail::HostCount Number>
[[nodiscard]] auto grid_for(const Number& n, Dim block, std::size_t shared_bytes = 0) {
  if (block.volume() == 0) detail::refuse_empty_block();
  if constexpr (detail::SymbolicArgument<Number>) {
    return pack(detail::GridFor{}, n, block, shared_bytes);
  } else {
    return detail::GridFor{}(n, block, shared_bytes);
  }
}

}  // namespace cudag
