#pragma once

#include <cudag/capture.hpp>
#include <cudag/detail/for_each_nd.hpp>
#include <cudag/detail/mistakes.hpp>
#include <cudag/grid_for.hpp>
#include <cudag/passed_on.hpp>

namespace cudag {

namespace detail {

template <class... Arg>
using CaptureMistake = typename mistake::argument<
    first_true<!Capturable<Arg>...>()>::is_a_Param_or_Pack_so_use_stream_task_or_promise_passed_on;

/// The deleted overloads that an invalid builder call selects. The compiler's first error then spells out
/// `Mistake`.
struct WrongCalls {
  template <class Config = LaunchConfig, class... Formal, class... Arg,
            class Mistake = LaunchMistake<Signature<Formal...>, Arg...>>
    requires(!accepts<Signature<Formal...>, Arg...>)
  void launch(const Config&, void (*)(Formal...), Arg&&...) const = delete;
  template <class Config = LaunchConfig, class... Arg,
            class Mistake = mistake::the_kernel::is_a_template_or_overloaded_so_name_one_instance>
    requires std::is_same_v<Config, LaunchConfig> || VariableConfig<Config>
  void launch(const Config&, std::type_identity_t<Unresolved<Arg...>>, Arg&&...) const = delete;

  template <class Number, class Fn, class... Arg, class Mistake = ForEachMistake<1, Number, Fn, Arg...>>
    requires(!CountLike<Number> || !ElementFunctor<Fn, Arg...>)
  void for_each(const Number&, const Fn&, Arg&&...) const = delete;
  template <class Fn, class... Arg, class Mistake = ForEachMistake<2, int, Fn, Arg...>>
    requires(!ElementFunctorNd<Fn, 2, Arg...>)
  void for_each(const Extents<2>&, const Fn&, Arg&&...) const = delete;
  template <class Fn, class... Arg, class Mistake = ForEachMistake<3, int, Fn, Arg...>>
    requires(!ElementFunctorNd<Fn, 3, Arg...>)
  void for_each(const Extents<3>&, const Fn&, Arg&&...) const = delete;

  template <class Dst, class Src, class Mistake = CopyMistake<Dst, Src>>
    requires(!Target<Dst> || !SourceFor<Src, Dst>)
  void copy(Dst&&, Src&&) const = delete;
  template <class Dst, class Value, class Mistake = FillMistake<Dst>>
    requires(!Target<Dst> || !ValueFor<Value, Dst>)
  void fill(Dst&&, Value&&) const = delete;

  template <class Fn, class... Arg, class Mistake = HostMistake<Fn, Arg...>>
    requires(!HostFunction<Fn, Arg...> && !std::invocable<Fn, Arg...>)
  void host(Fn, Arg&&...) const = delete;

  template <class Fn, class... Arg, class Mistake = StreamMistake<Fn, Arg...>>
    requires(!StreamFunction<Fn, Arg...> && !std::is_convertible_v<Fn, CaptureOptions>)
  void capture(Fn&&, Arg&&...) const = delete;
  template <class Fn, class... Arg, class Mistake = StreamMistake<Fn, Arg...>>
    requires(!StreamFunction<Fn, Arg...>)
  void capture(const CaptureOptions&, Fn&&, Arg&&...) const = delete;
  template <class Fn, class... Arg, class Mistake = CaptureMistake<Arg...>>
    requires(StreamFunction<Fn, Arg...> && !Capturable<Arg...>)
  void capture(Fn&&, Arg&&...) const = delete;
  template <class Fn, class... Arg, class Mistake = CaptureMistake<Arg...>>
    requires(StreamFunction<Fn, Arg...> && !Capturable<Arg...>)
  void capture(const CaptureOptions&, Fn&&, Arg&&...) const = delete;
  template <class Fn, class... Arg, class Mistake = StreamMistake<Fn, Arg...>>
    requires(!StreamFunction<Fn, Arg...> && !std::is_convertible_v<Fn, CaptureOptions>)
  void stream_task(Fn, Arg&&...) const = delete;
  template <class Fn, class... Arg, class Mistake = StreamMistake<Fn, Arg...>>
    requires(!StreamFunction<Fn, Arg...>)
  void stream_task(const CaptureOptions&, Fn, Arg&&...) const = delete;
};

}  // namespace detail
}  // namespace cudag
