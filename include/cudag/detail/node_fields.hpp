#pragma once

#include <cudag/detail/bind.hpp>
#include <cudag/detail/memory.hpp>
#include <cudag/node.hpp>

namespace cudag::detail {

/// A value that is about to be stored in a node: its type, its bytes, and any bindings.
struct Argument {
  const Parameter* type;
  const std::byte* bytes;
  std::span<const Binding> bindings;
};

/// The first and the last of the parameters that `for_each` adds.
inline constexpr std::ptrdiff_t count_argument = -2;
inline constexpr std::ptrdiff_t functor_argument = -1;

/// Selects a user's argument by `index`, or one of the two above by `hidden`. The node must be of `kind`.
struct ArgumentIndex {
  std::size_t index = 0;
  std::ptrdiff_t hidden = 0;
  NodeKind kind = NodeKind::kernel;
};

CUDAG_API void set_argument(const Node& node, ArgumentIndex which, const Argument& value);
CUDAG_API void set_buffer_argument(const Node& node, ArgumentIndex which, const Parameter& type,
                                   const Slice& buffer);
CUDAG_API std::size_t argument_count(const Node& node);

/// Writes a plain argument to `out`. For any other argument, returns the object that holds it.
CUDAG_API const Resource* get_argument(const Node& node, ArgumentIndex which, const Parameter& type,
                                       std::byte* out);

[[noreturn]] CUDAG_API void refuse_object_argument(const Node& node);

/// The elements of the buffer that is argument `i`, which is a pointer of `type`.
CUDAG_API Slice get_buffer_argument(const Node& node, std::size_t i, const Parameter& type);

/// Calls `use` with `value` as an `Argument`.
template <class Arg, class Fn>
void with_argument(Arg&& value, Fn use) {
  using Passed = Resolved<Arg>;
  const Parameter* type = Signature<Passed>::parameters.data();
  if constexpr (!SymbolicArgument<Arg> && Plain<Passed>) {
    std::array<std::byte, Signature<Passed>::bytes> bytes{};
    store<Passed>(bytes.data(), value);
    use(Argument{type, bytes.data(), {}});
  } else {
    // `Access::none` makes a buffer take the access that its parameter declares.
    Op op{NodeKind::empty, Signature<Passed>::bytes};
    bind_argument<Passed>(op, {0, 0, Access::none}, std::forward<Arg>(value));
    use(Argument{type, op.fields.data(), {op.bindings.data(), op.bindings.size()}});
  }
}

template <class Arg>
void set_any_argument(const Node& node, ArgumentIndex which, Arg&& value) {
  if constexpr (SymbolicArgument<Arg> && requires {
                  { slice_of(value) } -> std::same_as<const Slice&>;
                }) {
    set_buffer_argument(node, which, Signature<Resolved<Arg>>::parameters[0], slice_of(value));
  } else {
    with_argument(std::forward<Arg>(value),
                  [&](const Argument& argument) { set_argument(node, which, argument); });
  }
}

template <class Value>
Value get_any_argument(const Node& node, ArgumentIndex which) {
  std::array<std::byte, Signature<Value>::bytes> bytes{};
  [[maybe_unused]] const Resource* object =
      get_argument(node, which, Signature<Value>::parameters[0], bytes.data());
  if constexpr (Plain<Value>) {
    return load<Value>(bytes.data());
  } else {
    if (object == nullptr) refuse_object_argument(node);
    return static_cast<const Object<Value>*>(object)->value;
  }
}

/// The base of the handles whose nodes have arguments.
template <class Derived, NodeKind Kind>
class CallNode : public TypedNode<Derived, Kind> {
 public:
  using TypedNode<Derived, Kind>::TypedNode;

  [[nodiscard]] std::size_t arg_count() const { return argument_count(this->checked()); }

  /// Argument `i` as the callee would get it now: a pointer for a buffer, the value of a `Param`.
  /// `Value` may also be the `Buffer` that was passed.
  /// Throws `Errc::bad_argument` if `Value` is not its type, or if only an exec can know its value.
  template <class Value>
  [[nodiscard]] Value arg(std::size_t i) const {
    if constexpr (std::is_constructible_v<Value, Slice> && SymbolicArgument<Value>) {
      return Value{get_buffer_argument(this->checked(), i, Signature<Resolved<Value>>::parameters[0])};
    } else {
      return get_any_argument<Value>(*this, {i, 0, Kind});
    }
  }

  /// Replaces argument `i`. The type must be the parameter's, except that numbers convert as in a call,
  /// pointers gain const, and a buffer becomes a span. Where the type is unknown, sizes must match, and a
  /// number must be inside `exactly`. Otherwise, or if an integer cannot hold the value, it throws
  /// `Errc::bad_argument` and changes nothing.
  template <class Arg>
  void set_arg(std::size_t i, Arg&& value) const {
    set_any_argument(*this, {i, 0, Kind}, std::forward<Arg>(value));
  }
};

}  // namespace cudag::detail
