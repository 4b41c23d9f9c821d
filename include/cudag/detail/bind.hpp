#pragma once

#include <concepts>
#include <cudag/detail/comparable.hpp>
#include <cudag/detail/mistake_names.hpp>
#include <cudag/detail/signature.hpp>
#include <cudag/detail/unload.hpp>
#include <utility>

namespace cudag::detail {

/// An argument type that is resolved to another value for the callee, such as a `Buffer` or a `Param`.
template <class Arg>
concept SymbolicArgument = requires { typename Binder<std::remove_cvref_t<Arg>>::Resolved; };

template <class Arg>
struct Resolve {
  using type = std::decay_t<Arg>;
};
template <SymbolicArgument Arg>
struct Resolve<Arg> {
  using type = typename Binder<std::remove_cvref_t<Arg>>::Resolved;
};

/// The type that a callee gets for an argument of type `Arg`.
template <class Arg>
using Resolved = typename Resolve<Arg>::type;

/// Whether converting `From` to `To` leaves the bytes as they are.
template <class From, class To>
inline constexpr bool same_bytes = std::is_same_v<From, To>;
template <class From, class To>
inline constexpr bool same_bytes<From*, To*> =
    std::is_void_v<To> || std::is_same_v<std::remove_cv_t<From>, std::remove_cv_t<To>>;

/// Owns an argument that cannot be copied or compared as plain bytes.
template <class Value>
class Object final : public Resource {
 public:
  explicit Object(Value object) : value{std::move(object)} {}

  [[nodiscard]] bool same_as(const Resource& other) const override {
    const auto* peer = dynamic_cast<const Object*>(&other);
    if constexpr (is_host_device_lambda<Value>) {
      return peer != nullptr;  // The captures are compared as part of the op's fields.
    } else if constexpr (is_comparable<Value>()) {
      return peer != nullptr && same_value(value, peer->value);
    } else {
      return false;
    }
  }

  Value value;
};

/// The live object behind an argument.
CUDAG_API const Resource& object_of(const Op& op, std::size_t argument);

template <class Value>
Value load_argument(const Work& work, std::size_t position, std::size_t argument) {
  if constexpr (Plain<Value>) {
    return load<Value>(work.fields + position);
  } else {
    return static_cast<const Object<Value>&>(object_of(*work.op, argument)).value;
  }
}

/// Calls `f` with the arguments of `work`, which begin at `start`.
template <class... Formal, class Fn>
decltype(auto) call_with(Signature<Formal...>, const Work& work, std::size_t start, Fn&& f) {
  return [&]<std::size_t... Index>(std::index_sequence<Index...>) -> decltype(auto) {
    return f(load_argument<Formal>(work, start + Signature<Formal...>::parameters[Index].offset, Index)...);
  }(std::index_sequence_for<Formal...>{});
}

/// The function of a pack, which computes one argument from others whenever they are resolved.
class CUDAG_API PackRoutine : public Routine {
 public:
  std::size_t result_bytes = 0;

  /// Identifies the packs that the library inspects. All other packs are `any`.
  enum class Purpose : unsigned char {
    any,
    view,
    grid,
    arithmetic,  ///< The pack takes numbers, and gives one.
    formula,     ///< The pack stands for many `arithmetic` packs.
  };
  Purpose purpose = Purpose::any;

  virtual void evaluate(const Work& arguments, std::byte* result) const = 0;
};

template <class Fn>
inline constexpr PackRoutine::Purpose pack_purpose = PackRoutine::Purpose::any;

template <class Fn, class Result, class... Formal>
class PackRoutineFor final : public PackRoutine {
 public:
  explicit PackRoutineFor(Fn f) : f_{std::move(f)} {
    parameters = Signature<Formal...>::parameters;
    result_bytes = describe<Result>().size;
    constexpr bool only_numbers = (std::is_arithmetic_v<Result> && ... && std::is_arithmetic_v<Formal>);
    purpose = only_numbers ? Purpose::arithmetic : pack_purpose<Fn>;
  }
  void evaluate(const Work& arguments, std::byte* result) const override {
    store<Result>(result, call_with(Signature<Formal...>{}, arguments, 0, f_));
  }

 private:
  Fn f_;
};

/// Wraps a `PackRoutine` and its arguments as the source of a binding. Throws `Errc::unsupported` past the
/// limits in <cudag/pack.hpp>.
CUDAG_API ResourcePtr make_pack_source(Op&& call);

inline void bind_value(Op& op, Site site, ResourcePtr source) {
  op.bindings.push_back(
      {std::move(source), 0, 0, site.position, site.argument, Binding::Form::value, site.access});
}

/// Fails to compile if any of `Arg...` is read from memory at a kernel's start. Calls other than kernels use
/// this check.
template <class... Arg>
constexpr auto check_known_to_host() {
  if constexpr ((ReadAtStart<Arg> || ...)) {
    refuse_to_compile<typename mistake::argument<
        first_true<ReadAtStart<Arg>...>()>::cannot_be_value_at_or_an_index_since_only_a_kernel_reads_those>();
  }
}

template <class Formal, class Arg>
void bind_argument(Op& op, Site site, Arg&& argument);

/// Writes `args...` as parameters `Formal...` from `start` on.
template <class... Formal, class... Arg>
void bind_arguments(Signature<Formal...>, [[maybe_unused]] Op& op, [[maybe_unused]] std::uint32_t start,
                    Arg&&... args) {
  [&]<std::size_t... Index>(std::index_sequence<Index...>) {
    (bind_argument<Formal>(
         op,
         {start + Signature<Formal...>::parameters[Index].offset, static_cast<std::uint16_t>(Index),
          Signature<Formal...>::parameters[Index].access()},
         std::forward<Arg>(args)),
     ...);
  }(std::index_sequence_for<Formal...>{});
}

/// Binds `args...` with their own types, for a callee whose parameters are known only at run time.
template <class... Arg>
Op loose_arguments(Arg&&... args) {
  using Loose = Signature<Resolved<Arg>...>;
  Op op{NodeKind::empty, Loose::bytes};
  bind_arguments(Loose{}, op, 0, std::forward<Arg>(args)...);
  return op;
}

template <class Result, class Fn, class... Formal, class... Arg>
ResourcePtr make_pack(Signature<Formal...> signature, Fn f, Arg&&... args) {
  check_known_to_host<Arg...>();
  Op call{NodeKind::empty, Signature<Formal...>::bytes};
  call.subject = std::make_shared<PackRoutineFor<Fn, Result, Formal...>>(std::move(f));
  bind_arguments(signature, call, 0, std::forward<Arg>(args)...);
  return make_pack_source(std::move(call));
}

template <class To>
struct ConvertTo {
  template <class From>
  To operator()(const From& from) const {
    return static_cast<To>(from);
  }
};

template <class Formal>
void bind_object(Op& op, Site site, Formal value) {
  auto object = std::make_shared<Object<Formal>>(std::move(value));
  if constexpr (is_host_device_lambda<Formal> && sizeof(Formal) >= sizeof(void*)) {
    // nvcc's host wrapper holds the captures, which the device sees, and then a pointer to a private heap
    // copy. If the last word differs between two copies, that word is the pointer, and is left out of the
    // value.
    constexpr std::size_t tail = sizeof(Formal) - sizeof(void*);
    alignas(Formal) std::array<std::byte, sizeof(Formal)> twin{};
    asm volatile("" : : "r"(twin.data()) : "memory");  // Keeps the zeros, which become the padding.
    const Formal* copy = ::new (twin.data()) Formal(object->value);
    asm volatile("" : : "r"(twin.data()) : "memory");
    const auto* original = reinterpret_cast<const std::byte*>(&object->value);
    const bool private_tail = std::memcmp(twin.data() + tail, original + tail, sizeof(void*)) != 0;
    std::memcpy(op.fields.data() + site.position, twin.data(), private_tail ? tail : sizeof(Formal));
    copy->~Formal();
  }
  op.bindings.push_back({std::move(object), 0, 0, site.position, site.argument, Binding::Form::object});
}

template <class Formal, class Arg>
void bind_argument(Op& op, Site site, Arg&& argument) {
  if constexpr (!SymbolicArgument<Arg>) {
    if constexpr (Plain<Formal>) {
      store<Formal>(op.fields.data() + site.position, static_cast<Formal>(std::forward<Arg>(argument)));
    } else {
      bind_object<Formal>(op, site, std::forward<Arg>(argument));
    }
  } else if constexpr (SpanSource<Arg, Formal>) {
    if constexpr (requires { argument.access; }) site.access = argument.access;
    bind_value(op, site, make_span_view(view_call(argument, site.access), span_type<Formal>));
  } else if constexpr (same_bytes<Resolved<Arg>, Formal> || ReadAtStart<Arg>) {
    static_assert(same_bytes<Resolved<Arg>, Formal> || (number_type<Resolved<Arg>>() != NumberType::other &&
                                                        number_type<Formal>() != NumberType::other),
                  "value_at converts only between numbers: its element must have the parameter's type");
    Binder<std::remove_cvref_t<Arg>>::bind(op, site, argument);
  } else {
    bind_value(op, site, make_pack<Formal>(Signature<Resolved<Arg>>{}, ConvertTo<Formal>{}, argument));
  }
}

template <class Arg, class Formal>
inline constexpr bool converts = std::is_convertible_v<Resolved<Arg>, Formal> || SpanSource<Arg, Formal>;

/// Whether arguments `Arg...` convert, one for one, to the parameters of `List`.
template <class List, class... Arg>
inline constexpr bool accepts = false;
template <class... Formal, class... Arg>
  requires(sizeof...(Formal) == sizeof...(Arg))
inline constexpr bool accepts<Signature<Formal...>, Arg...> = (converts<Arg, Formal> && ...);

template <std::size_t Count, class List>
struct WithoutFirst {};
template <class List>
struct WithoutFirst<0, List> {
  using type = List;
};
template <std::size_t Count, class First, class... Formal>
  requires(Count > 0)
struct WithoutFirst<Count, Signature<First, Formal...>> : WithoutFirst<Count - 1, Signature<Formal...>> {};

/// The types in which `Arg...` are stored: the parameter types of `Wanted` if the arguments convert to those,
/// and otherwise the arguments' own.
template <class Wanted, class... Arg>
struct Stored {
  using type = Signature<Resolved<Arg>...>;
};
template <class Wanted, class... Arg>
  requires accepts<typename Wanted::type, Arg...>
struct Stored<Wanted, Arg...> {
  using type = typename Wanted::type;
};

/// The declared parameters of `Fn` after the first few, which are indices or a stream.
template <class Fn, std::size_t Leading = 1>
struct DeclaredTail {};
template <class Fn, std::size_t Leading>
  requires requires { typename Declared<Fn>::type; }
struct DeclaredTail<Fn, Leading> : WithoutFirst<Leading, typename Declared<Fn>::type> {};

template <class List, class... Arg>
inline constexpr bool takes_a_span = false;
template <class... Formal, class... Arg>
  requires(sizeof...(Formal) == sizeof...(Arg))
inline constexpr bool takes_a_span<Signature<Formal...>, Arg...> = (SpanSource<Arg, Formal> || ...);

/// Whether a callable with the parameters `Wanted` takes `Arg...`, some buffer among them as a span.
template <class Wanted, class... Arg>
concept TakesSpans = takes_a_span<typename Wanted::type, Arg...> && accepts<typename Wanted::type, Arg...>;

}  // namespace cudag::detail
