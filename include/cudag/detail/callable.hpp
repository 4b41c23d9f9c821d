#pragma once

#include <driver_types.h>

#include <cudag/detail/bind.hpp>
#include <cudag/detail/runtime.hpp>
#include <cudag/detail/status.hpp>
#include <tuple>

namespace cudag::detail {

/// Stateless callables of one type are equal, as are equal function pointers.
template <class Fn>
bool same_callable([[maybe_unused]] const Fn& a, [[maybe_unused]] const Fn& b) {
  if constexpr (std::is_pointer_v<Fn>) {
    return a == b;
  } else {
    return std::is_empty_v<Fn>;
  }
}

[[noreturn]] CUDAG_API void refuse_null_callable();

template <class Fn>
Fn checked_callable(Fn f) {
  // Function pointers and std::function can be null. A lambda that converts to a pointer cannot.
  if constexpr (std::is_constructible_v<bool, Fn> && std::is_assignable_v<Fn&, std::nullptr_t>) {
    if (!f) refuse_null_callable();
  }
  return f;
}

using AnyFunction = void (*)();
using HolderMaker = ResourcePtr (*)(AnyFunction);

/// Returns the holder that `make` created at the first call with these arguments. No holder is ever
/// destroyed.
CUDAG_API const Resource& shared_holder(AnyFunction function, HolderMaker make);

/// Wraps `f` in a `Holder`. Equal function pointers share a holder, as do stateless callables of one type,
/// which saves an allocation and makes them quick to compare.
template <class Holder, class Fn>
ResourcePtr hold(Fn f) {
  if constexpr (std::is_empty_v<Fn> && std::is_trivially_copyable_v<Fn>) {
    static const Holder& only = *new Holder{f};
    return immortal(only);
  } else if constexpr (std::is_pointer_v<Fn>) {
    return immortal(shared_holder(reinterpret_cast<AnyFunction>(f), [](AnyFunction function) -> ResourcePtr {
      return std::make_shared<Holder>(reinterpret_cast<Fn>(function));
    }));
  } else {
    return std::make_shared<Holder>(std::move(f));
  }
}

class CUDAG_API HostCallable : public Routine {
 public:
  virtual void call(const Work& arguments) const = 0;
};

template <class Fn, class... Formal>
class HostCallableFor final : public HostCallable {
 public:
  explicit HostCallableFor(Fn f) : f_{checked_callable(std::move(f))} {
    parameters = Signature<Formal...>::parameters;
  }
  void call(const Work& arguments) const override {
    call_with(Signature<Formal...>{}, arguments, 0,
              [&](Formal&&... args) { static_cast<void>(f_(args...)); });
  }
  [[nodiscard]] bool same_as(const Resource& other) const override {
    const auto* peer = dynamic_cast<const HostCallableFor*>(&other);
    return peer != nullptr && same_callable(f_, peer->f_);
  }

 private:
  mutable Fn f_;
};

template <class Fn>
ResourcePtr host_callable(Fn f) {
  return hold<HostCallableFor<Fn>>(std::move(f));
}

template <class Fn, class... Arg>
concept HostFunction = std::is_invocable_v<Fn&, Resolved<Arg>&...> || TakesSpans<DeclaredTail<Fn, 0>, Arg...>;

template <class Fn, class... Arg>
using HostSignature = typename Stored<DeclaredTail<Fn, 0>, Arg...>::type;

template <class Fn, class... Formal, class... Arg>
void write_host_call(Op& op, Signature<Formal...> signature, Fn f, Arg&&... args) {
  check_known_to_host<Arg...>();
  op.start(NodeKind::host, Signature<Formal...>::bytes);
  op.subject = hold<HostCallableFor<Fn, Formal...>>(std::move(f));
  bind_arguments(signature, op, 0, std::forward<Arg>(args)...);
}

template <class... Arg>
Op host_op(Arg&&... args) {
  Op op;
  write_host_call(op, std::forward<Arg>(args)...);
  return op;
}

/// The bytes of a task's fields that come before its arguments: the stamp that `invalidate` renews.
inline constexpr std::uint32_t task_fields_bytes = sizeof(std::uint64_t);

/// A function that queues work in a stream.
class CUDAG_API StreamRoutine : public Routine {
 public:
  /// Calls the function. Returns the copies of its object arguments, since the queued work may point into
  /// them.
  virtual std::shared_ptr<const void> call(cudaStream_t stream, const Work& arguments) const = 0;

  ErrorCalls errors;
  bool owns_objects = false;  ///< The function has captured something with a destructor.
};

template <class Fn, class... Formal>
class StreamRoutineFor final : public StreamRoutine {
 public:
  explicit StreamRoutineFor(Fn f) : f_{checked_callable(std::move(f))} {
    parameters = Signature<Formal...>::parameters;
    start = task_fields_bytes;
    errors = error_calls();
    owns_objects = !std::is_trivially_destructible_v<Fn>;
  }
  std::shared_ptr<const void> call(cudaStream_t stream, const Work& arguments) const override {
    const auto with = [&](Formal&... args) {
      call_checking_status([&]() -> decltype(auto) { return f_(stream, args...); });
    };
    return call_with(Signature<Formal...>{}, arguments, start, [&](Formal&&... args) {
      if constexpr ((Plain<Formal> && ...)) {
        with(args...);
        return std::shared_ptr<const void>{};
      } else {
        const auto copies = std::make_shared<std::tuple<Formal...>>(std::move(args)...);
        std::apply(with, *copies);
        return std::shared_ptr<const void>{copies};
      }
    });
  }
  [[nodiscard]] bool same_as(const Resource& other) const override {
    const auto* peer = dynamic_cast<const StreamRoutineFor*>(&other);
    return peer != nullptr && same_callable(f_, peer->f_);
  }

 private:
  mutable Fn f_;
};

template <class Fn, class... Arg>
concept StreamFunction = std::is_invocable_v<Fn&, cudaStream_t, Resolved<Arg>&...> ||
                         TakesSpans<DeclaredTail<std::decay_t<Fn>>, Arg...>;

template <class Fn, class... Formal, class... Arg>
void write_stream_call(Op& op, Signature<Formal...> signature, Fn f, Arg&&... args) {
  check_known_to_host<Arg...>();
  op.start(NodeKind::task, task_fields_bytes + Signature<Formal...>::bytes);
  op.subject = hold<StreamRoutineFor<Fn, Formal...>>(std::move(f));
  bind_arguments(signature, op, task_fields_bytes, std::forward<Arg>(args)...);
}

template <class... Arg>
Op stream_op(Arg&&... args) {
  Op op;
  write_stream_call(op, std::forward<Arg>(args)...);
  return op;
}

template <class Fn, class... Arg>
using StreamSignature = typename Stored<DeclaredTail<Fn>, Arg...>::type;

}  // namespace cudag::detail
