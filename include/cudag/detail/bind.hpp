#pragma once

#include <concepts>
#include <cudag/detail/signature.hpp>
#include <utility>

namespace cudag::detail {

/// A type that stands for what the callee gets, such as a `Buffer` or a `Param`.
template <class A>
concept StandIn = requires { typename Binder<std::remove_cvref_t<A>>::Resolved; };

template <class A>
struct Resolve {
  using type = std::decay_t<A>;
};
template <StandIn A>
struct Resolve<A> {
  using type = typename Binder<std::remove_cvref_t<A>>::Resolved;
};

/// The type that a callee gets for an argument of type `A`.
template <class A>
using Resolved = typename Resolve<A>::type;

/// Whether converting `From` to `To` leaves the bytes as they are.
template <class From, class To>
inline constexpr bool same_bytes = std::is_same_v<From, To>;
template <class From, class To>
inline constexpr bool same_bytes<From*, To*> =
    std::is_void_v<To> || std::is_same_v<std::remove_cv_t<From>, std::remove_cv_t<To>>;

/// An argument that is more than its bytes.
template <class T>
class Object final : public Resource {
 public:
  explicit Object(T object) : value{std::move(object)} {}

  [[nodiscard]] bool same_as(const Resource& other) const override {
    const auto* peer = dynamic_cast<const Object*>(&other);
    if constexpr (is_host_device_lambda<T>) {
      return peer != nullptr;  // Its captures are compared with the fields.
    } else if constexpr (std::equality_comparable<T>) {
      return peer != nullptr && value == peer->value;
    } else {
      return false;
    }
  }

  T value;
};

/// The live object behind an argument.
CUDAG_API const Resource& object_of(const Op& op, std::size_t argument);

template <class T>
T load_argument(const Work& work, std::size_t position, std::size_t argument) {
  if constexpr (Plain<T>) {
    return load<T>(work.fields + position);
  } else {
    return static_cast<const Object<T>&>(object_of(*work.op, argument)).value;
  }
}

/// Calls `f` with the arguments of `work`, which begin at `start`.
template <class... P, class F>
decltype(auto) call_with(Signature<P...>, const Work& work, std::size_t start, F&& f) {
  return [&]<std::size_t... I>(std::index_sequence<I...>) -> decltype(auto) {
    return f(load_argument<P>(work, start + Signature<P...>::parameters[I].offset, I)...);
  }(std::index_sequence_for<P...>{});
}

/// Computes an argument from others, each time they are resolved.
class CUDAG_API PackRoutine : public Routine {
 public:
  std::size_t result_bytes = 0;
  virtual void evaluate(const Work& arguments, std::byte* result) const = 0;
};

template <class F, class R, class... P>
class PackRoutineFor final : public PackRoutine {
 public:
  explicit PackRoutineFor(F f) : f_{std::move(f)} {
    parameters = Signature<P...>::parameters;
    result_bytes = describe<R>().size;
  }
  void evaluate(const Work& arguments, std::byte* result) const override {
    store<R>(result, call_with(Signature<P...>{}, arguments, 0, f_));
  }

 private:
  F f_;
};

/// Wraps a `PackRoutine` and its arguments as the source of a binding.
CUDAG_API ResourcePtr make_pack_source(Op&& call);

inline void bind_value(Op& op, Site site, ResourcePtr source) {
  op.bindings.push_back(
      {std::move(source), 0, 0, site.position, site.argument, Binding::Form::value, site.access});
}

template <class P, class A>
void bind_argument(Op& op, Site site, A&& argument);

/// Writes `args...` as parameters `P...` from `start` on.
template <class... P, class... A>
void bind_arguments(Signature<P...>, [[maybe_unused]] Op& op, [[maybe_unused]] std::uint32_t start,
                    A&&... args) {
  [&]<std::size_t... I>(std::index_sequence<I...>) {
    (bind_argument<P>(op,
                      {start + Signature<P...>::parameters[I].offset, static_cast<std::uint16_t>(I),
                       Signature<P...>::parameters[I].access()},
                      std::forward<A>(args)),
     ...);
  }(std::index_sequence_for<P...>{});
}

/// `args...` in their own types, for a callee whose parameters are known only at run time.
template <class... A>
Op loose_arguments(A&&... args) {
  using Loose = Signature<Resolved<A>...>;
  Op op{NodeKind::empty, Loose::bytes};
  bind_arguments(Loose{}, op, 0, std::forward<A>(args)...);
  return op;
}

template <class R, class F, class... P, class... A>
ResourcePtr make_pack(Signature<P...> signature, F f, A&&... args) {
  Op call{NodeKind::empty, Signature<P...>::bytes};
  call.subject = std::make_shared<PackRoutineFor<F, R, P...>>(std::move(f));
  bind_arguments(signature, call, 0, std::forward<A>(args)...);
  return make_pack_source(std::move(call));
}

template <class To>
struct ConvertTo {
  template <class From>
  To operator()(const From& from) const {
    return static_cast<To>(from);
  }
};

template <class P>
void bind_object(Op& op, Site site, P value) {
  auto object = std::make_shared<Object<P>>(std::move(value));
  if constexpr (is_host_device_lambda<P> && sizeof(P) >= sizeof(void*)) {
    // nvcc's host wrapper is the captures, which the device sees, and then a pointer to a private
    // heap copy. A last word that differs between two copies is that pointer, and no part of the value.
    constexpr std::size_t tail = sizeof(P) - sizeof(void*);
    alignas(P) std::array<std::byte, sizeof(P)> twin{};
    asm volatile("" : : "r"(twin.data()) : "memory");  // Keeps the zeros, which become the padding.
    const P* copy = ::new (twin.data()) P(object->value);
    asm volatile("" : : "r"(twin.data()) : "memory");
    const auto* original = reinterpret_cast<const std::byte*>(&object->value);
    const bool private_tail = std::memcmp(twin.data() + tail, original + tail, sizeof(void*)) != 0;
    std::memcpy(op.fields.data() + site.position, twin.data(), private_tail ? tail : sizeof(P));
    copy->~P();
  }
  op.bindings.push_back({std::move(object), 0, 0, site.position, site.argument, Binding::Form::object});
}

template <class P, class A>
void bind_argument(Op& op, Site site, A&& argument) {
  if constexpr (!StandIn<A>) {
    if constexpr (Plain<P>) {
      store<P>(op.fields.data() + site.position, static_cast<P>(std::forward<A>(argument)));
    } else {
      bind_object<P>(op, site, std::forward<A>(argument));
    }
  } else if constexpr (same_bytes<Resolved<A>, P>) {
    Binder<std::remove_cvref_t<A>>::bind(op, site, argument);
  } else {
    bind_value(op, site, make_pack<P>(Signature<Resolved<A>>{}, ConvertTo<P>{}, argument));
  }
}

/// Whether arguments `A...` convert, one for one, to the parameters of `S`.
template <class S, class... A>
inline constexpr bool accepts = false;
template <class... P, class... A>
  requires(sizeof...(P) == sizeof...(A))
inline constexpr bool accepts<Signature<P...>, A...> =
    std::conjunction_v<std::is_convertible<Resolved<A>, P>...>;

template <class S>
struct WithoutFirst {};
template <class First, class... P>
struct WithoutFirst<Signature<First, P...>> {
  using type = Signature<P...>;
};

/// The types in which `A...` are kept: `Wanted`'s where it has a list that fits, else their own.
template <class Wanted, class... A>
struct Stored {
  using type = Signature<Resolved<A>...>;
};
template <class Wanted, class... A>
  requires accepts<typename Wanted::type, A...>
struct Stored<Wanted, A...> {
  using type = typename Wanted::type;
};

/// The declared parameters of `F` after its first, which is an index or a stream.
template <class F>
struct DeclaredTail {};
template <class F>
  requires requires { typename Declared<F>::type; }
struct DeclaredTail<F> : WithoutFirst<typename Declared<F>::type> {};

}  // namespace cudag::detail
