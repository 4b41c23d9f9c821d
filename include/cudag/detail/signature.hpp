#pragma once

#include <array>
#include <cudag/detail/op.hpp>
#include <span>
#include <string>
#include <type_traits>
#include <typeinfo>

namespace cudag::detail {

/// One parameter of a kernel or callable.
struct Parameter {
  enum class Category : unsigned char { untyped, signed_integer, unsigned_integer, pointer, other };

  const std::type_info* type = nullptr;  ///< Of a pointer, with the pointee's const removed.
  std::uint32_t offset = 0;
  std::uint32_t size = 0;
  Category category = Category::untyped;
  bool const_pointee = false;

  [[nodiscard]] constexpr Access access() const noexcept {
    return const_pointee ? Access::read : Access::write;
  }
};

#if defined(__NVCC__) && defined(__CUDACC_EXTENDED_LAMBDA__)
template <class T>
inline constexpr bool is_host_device_lambda = __nv_is_extended_host_device_lambda_closure_type(T);
template <class T>
inline constexpr bool is_device_lambda = __nv_is_extended_device_lambda_closure_type(T);
#else
template <class T>
inline constexpr bool is_host_device_lambda = false;
template <class T>
inline constexpr bool is_device_lambda = false;
#endif

/// A value that is nothing but its bytes.
template <class T>
concept Plain = !is_host_device_lambda<T> &&
                (is_device_lambda<T> ||
                 (std::is_trivially_copy_constructible_v<T> && std::is_trivially_destructible_v<T>));

/// A value that a kernel can take.
template <class T>
concept DeviceValue = Plain<T> || is_host_device_lambda<T>;

template <class T>
constexpr Parameter describe(std::uint32_t offset = 0) noexcept {
  using enum Parameter::Category;
  constexpr std::uint32_t size = sizeof(T);  // NOLINT(bugprone-sizeof-expression)
  if constexpr (std::is_pointer_v<T>) {
    using Pointee = std::remove_pointer_t<T>;
    return {&typeid(std::remove_cv_t<Pointee>*), offset, size, pointer, std::is_const_v<Pointee>};
  } else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    return {&typeid(T), offset, size, std::is_signed_v<T> ? signed_integer : unsigned_integer};
  } else {
    return {&typeid(T), offset, size, other};
  }
}

/// The layout of parameters `P...`, which is the one that a kernel has.
template <class... P>
struct Signature {
  static constexpr std::array<Parameter, sizeof...(P)> parameters = [] {
    [[maybe_unused]] std::uint32_t end = 0;
    [[maybe_unused]] const auto place = [&end](Parameter parameter, std::uint32_t alignment) {
      parameter.offset = (end + alignment - 1) / alignment * alignment;
      end = parameter.offset + parameter.size;
      return parameter;
    };
    return std::array<Parameter, sizeof...(P)>{place(describe<P>(), alignof(P))...};
  }();
  static constexpr std::uint32_t bytes =
      parameters.empty() ? 0 : parameters.back().offset + parameters.back().size;
};

/// Something that a node calls with arguments: a kernel, a task, or the function of a `pack`.
class CUDAG_API Routine : public Resource {
 public:
  std::span<const Parameter> parameters;
  std::uint32_t start = 0;   ///< Where the arguments begin in the fields.
  std::uint32_t hidden = 0;  ///< Leading parameters that users do not count, as `for_each` has.

  /// The name for messages and pictures, or nothing.
  [[nodiscard]] virtual std::string name() const { return {}; }
};

/// The declared parameter types of a callable that has exactly one call operator.
template <class F>
struct Declared {};
template <class R, class... P, bool Noexcept>
struct Declared<R (*)(P...) noexcept(Noexcept)> {
  using type = Signature<std::remove_cvref_t<P>...>;
};
template <class R, class C, class... P, bool Noexcept>
struct Declared<R (C::*)(P...) noexcept(Noexcept)> : Declared<R (*)(P...)> {};
template <class R, class C, class... P, bool Noexcept>
struct Declared<R (C::*)(P...) const noexcept(Noexcept)> : Declared<R (*)(P...)> {};
template <class F>
  requires(!is_device_lambda<F> && requires { &F::operator(); })
struct Declared<F> : Declared<decltype(&F::operator())> {};

}  // namespace cudag::detail
