#pragma once

#include <array>
#include <cudag/detail/view.hpp>
#include <span>
#include <string>
#include <type_traits>
#include <typeinfo>

// NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp, readability-identifier-naming)
struct __half;
struct __nv_bfloat16;
// NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp, readability-identifier-naming)

namespace cudag::detail {

/// The element type of a pointer or a span.
enum class Elements : unsigned char {
  unknown,
  numbers,
  halves,
  bfloat16s,
  small_objects,  ///< Any other type that cannot hold a pointer.
  objects,
};

template <class Element>
constexpr Elements elements_of() noexcept {
  using Bare = std::remove_cv_t<std::remove_all_extents_t<Element>>;
  if constexpr (std::is_void_v<Bare>) {
    return Elements::unknown;
  } else if constexpr (number_type<Bare>() != NumberType::other) {
    return Elements::numbers;
  } else if constexpr (std::is_same_v<Bare, __half> || std::is_same_v<Bare, __nv_bfloat16>) {
    return std::is_same_v<Bare, __half> ? Elements::halves : Elements::bfloat16s;
  } else if constexpr (std::is_enum_v<Bare> || requires { requires sizeof(Bare) < sizeof(void*); }) {
    return Elements::small_objects;
  } else {
    return Elements::objects;
  }
}

/// One parameter of a kernel or callable.
struct Parameter {
  enum class Category : unsigned char { untyped, signed_integer, unsigned_integer, pointer, other };

  /// What a kernel's C++ name or PTX says of an `untyped` parameter.
  enum class Declaration : unsigned char {
    none,
    number,
    integer,  ///< PTX gives its size, but not whether it is signed, an enumeration or a pointer.
    pointer,
    other,
  };

  const std::type_info* type = nullptr;  ///< For a pointer, the pointee's const is removed.
  std::uint32_t offset = 0;
  std::uint32_t size = 0;
  Category category = Category::untyped;
  bool const_pointee = false;
  Elements elements = Elements::unknown;
  NumberType element_number = NumberType::other;  ///< Set where the elements are numbers.
  Declaration declared = Declaration::none;
  NumberType declared_number = NumberType::other;  ///< Set for a declared number or integer.
  const SpanType* span = nullptr;                  ///< Set for a span.

  [[nodiscard]] constexpr Access access() const noexcept {
    return const_pointee ? Access::read : Access::write;
  }
};

#if defined(__NVCC__) && defined(__CUDACC_EXTENDED_LAMBDA__)
template <class Value>
inline constexpr bool is_host_device_lambda = __nv_is_extended_host_device_lambda_closure_type(Value);
template <class Value>
inline constexpr bool is_device_lambda = __nv_is_extended_device_lambda_closure_type(Value);
#else
template <class Value>
inline constexpr bool is_host_device_lambda = false;
template <class Value>
inline constexpr bool is_device_lambda = false;
#endif

/// A value that can be copied and compared as plain bytes.
template <class Value>
concept Plain = !is_host_device_lambda<Value> &&
                (is_device_lambda<Value> ||
                 (std::is_trivially_copy_constructible_v<Value> && std::is_trivially_destructible_v<Value>));

/// A value that a kernel can take. Only nvcc's device pass sees a lambda's captures. A capture with a
/// destructor, such as a `Buffer`, would call host code on the device, and nvcc would then emit an empty
/// kernel.
template <class Value>
#ifdef __CUDA_ARCH__
concept DeviceValue =
    (Plain<Value> || is_host_device_lambda<Value>) && std::is_trivially_destructible_v<Value>;
#else
concept DeviceValue = Plain<Value> || is_host_device_lambda<Value>;
#endif

/// A value that is passed as its bytes, whatever the parameter's type.
template <class Value>
struct Untyped {
  Value value;
};

template <class Value>
inline constexpr bool is_untyped = false;
template <class Value>
inline constexpr bool is_untyped<Untyped<Value>> = true;

template <class Element>
constexpr Parameter with_elements(Parameter parameter) noexcept {
  parameter.const_pointee = std::is_const_v<Element>;
  parameter.elements = elements_of<Element>();
  parameter.element_number = number_type<std::remove_cv_t<std::remove_all_extents_t<Element>>>();
  return parameter;
}

template <class Value>
constexpr Parameter describe(std::uint32_t offset = 0) noexcept {
  using enum Parameter::Category;
  constexpr std::uint32_t size = sizeof(Value);  // NOLINT(bugprone-sizeof-expression)
  if constexpr (is_untyped<Value>) {
    return {.offset = offset, .size = size};
  } else if constexpr (std::is_pointer_v<Value>) {
    using Pointee = std::remove_pointer_t<Value>;
    return with_elements<Pointee>({&typeid(std::remove_cv_t<Pointee>*), offset, size, pointer});
  } else if constexpr (SpanLike<Value>) {
    Parameter parameter{&typeid(Value), offset, size, other};
    parameter.span = &span_type<Value>;
    return with_elements<typename Value::element_type>(parameter);
  } else if constexpr (std::is_integral_v<Value> && !std::is_same_v<Value, bool>) {
    return {&typeid(Value), offset, size, std::is_signed_v<Value> ? signed_integer : unsigned_integer};
  } else {
    return {&typeid(Value), offset, size, other};
  }
}

/// Lays out the parameters `Formal...` as they are laid out for a kernel.
template <class... Formal>
struct Signature {
  static constexpr std::array<Parameter, sizeof...(Formal)> parameters = [] {
    [[maybe_unused]] std::uint32_t end = 0;
    [[maybe_unused]] const auto place = [&end](Parameter parameter, std::uint32_t alignment) {
      parameter.offset = (end + alignment - 1) / alignment * alignment;
      end = parameter.offset + parameter.size;
      return parameter;
    };
    return std::array<Parameter, sizeof...(Formal)>{place(describe<Formal>(), alignof(Formal))...};
  }();
  static constexpr std::uint32_t bytes =
      parameters.empty() ? 0 : parameters.back().offset + parameters.back().size;
};

/// Something that a node calls with arguments: a kernel, a task, or the function of a `pack`.
class CUDAG_API Routine : public Resource {
 public:
  std::span<const Parameter> parameters;
  std::uint32_t start = 0;  ///< Where the arguments begin in the fields.
  std::uint32_t hidden =
      0;  ///< Leading parameters that users do not count: `for_each`'s extents and functor.

  /// The name for messages and pictures, or nothing.
  [[nodiscard]] virtual std::string name() const { return {}; }
};

/// The declared parameter types of a callable that has exactly one call operator.
template <class Fn>
struct Declared {};
template <class Result, class... Formal, bool Noexcept>
struct Declared<Result (*)(Formal...) noexcept(Noexcept)> {
  using type = Signature<std::remove_cvref_t<Formal>...>;
};
template <class Result, class Class, class... Formal, bool Noexcept>
struct Declared<Result (Class::*)(Formal...) noexcept(Noexcept)> : Declared<Result (*)(Formal...)> {};
template <class Result, class Class, class... Formal, bool Noexcept>
struct Declared<Result (Class::*)(Formal...) const noexcept(Noexcept)> : Declared<Result (*)(Formal...)> {};
template <class Fn>
  requires(!is_device_lambda<Fn> && requires { &Fn::operator(); })
struct Declared<Fn> : Declared<decltype(&Fn::operator())> {};

}  // namespace cudag::detail
