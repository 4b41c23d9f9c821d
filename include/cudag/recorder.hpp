#pragma once

#include <cudag/detail/plain_call.hpp>
#include <cudag/detail/replay_key.hpp>
#include <cudag/graph_def.hpp>

namespace cudag {

namespace detail {
class Recording;

/// Whether an argument of a task is its bytes or a container of numbers, and so can be looked into.
template <class Value>
concept ShowsItsState = Plain<Value> || requires {
  typename Value::const_iterator;
  requires std::is_arithmetic_v<typename Value::value_type>;
};
}  // namespace detail

/// When a `Recorder` runs its steps as graphs.
enum class Graphs : unsigned char {
  /// Work runs in the stream until a graph is faster, so it may start before `submit`. On the host, in
  /// checked mode and with `order_by_data`, this is the same as `always`.
  adaptive,
  always,  ///< Each step is a graph, which starts at `submit` unless other work must follow it sooner.
  never,   ///< Each call goes straight to the stream, for debugging.
};

struct RecorderOptions {
  /// How many earlier topologies stay instantiated. The least recently used goes first. By default 8, or
  /// more while they have at most 65,536 nodes in all, where each counts as at least 512.
  std::optional<std::size_t> cache_size = {};

  /// As in `ExecOptions`. It has no effect on a capture that is updated whole.
  bool device_patching = false;

  /// Refuses a raw pointer to memory that is not allocated.
  /// `CUDAG_CHECK=1` in the environment does the same.
  bool checked = false;

  /// This many first steps run straight in the stream. Code that sets itself up at its first call, as with
  /// `cudaMalloc`, needs that, since a capture forbids it.
  std::size_t direct_steps = 0;

  /// Lets calls overlap unless one writes bytes that the other touches. A call that may touch more than
  /// its buffers, such as one with a raw pointer, waits for all and is waited for.
  bool order_by_data = false;

  /// Promises that pageable memory which the step copies from lasts, unchanged, until `submit` returns. Such
  /// a copy is then neither refused nor made from a snapshot.
  bool pageable_sources = false;

  /// As in `ExecOptions`, for a step that has a few calls more or fewer than an earlier one.
  /// `Reshaping::whole` instantiates each new topology.
  Reshaping reshaping = Reshaping::adaptive;
  std::size_t piece_size = ExecOptions{}.piece_size;
  /// Keeps other work, waits and frees from overtaking calls that have not been submitted: it launches those
  /// calls first, or refuses the step. When it is off, a step counts as queued at its `submit`.
  bool watch_stream = true;
  /// As in `ExecOptions`, for the graphs that a step embeds.
  bool refuse_hazards = true;
  /// As in `ExecOptions`. It also moves small copies of pageable memory into the step's graph.
  bool optimize = true;

  /// When steps run as graphs, and so whether work may start before `submit`.
  Graphs graphs = Graphs::adaptive;

  /// Bounds the host and device memory of the cached execs, those of `replay` too. Each node counts as
  /// 16 KiB.
  std::size_t cache_bytes = std::size_t{1} << 30U;
};

/// How many steps were submitted, and how many of them took each route.
struct RecorderStats {
  std::size_t steps = 0;
  std::size_t direct = 0;
  std::size_t unchanged = 0;
  std::size_t patched = 0;
  std::size_t whole = 0;
  std::size_t cached = 0;
  std::size_t rebuilt = 0;
  std::size_t partial = 0;
  CacheStats cache;
  std::size_t task_captures = 0;  ///< How often a task had to be captured.
  /// Of the kernels in captures, how many `cudag-intercept` took, and how many the driver had to capture.
  std::size_t diverted = 0;
  std::size_t captured = 0;
};

/// Runs the steps of a loop in a stream, as graphs where that is faster. Make a step's calls every time, with
/// real values, and then `submit` it. The result is that of the same calls in the stream, and as there, work
/// may start before `submit`. The calls are those of `GraphDef`, and take each `Param` as it is at the call.
/// A call that throws records nothing. One thread uses a recorder at a time.
class CUDAG_API Recorder : detail::WrongCalls {
 public:
  /// A raw stream must outlive the recorder, unless `cudag-intercept` sees its `cudaStreamDestroy`.
  explicit Recorder(const Stream& stream, const RecorderOptions& options = {});

  Recorder(Recorder&&) noexcept;
  Recorder& operator=(Recorder&&) noexcept;

  /// Submits the step so far, unless an exception is unwinding the stack. If that fails, it prints why, and
  /// the next `sync` of a stream that cudag made throws. Steps that were submitted run on.
  ~Recorder();

  template <class... Formal, class... Arg>
    requires detail::accepts<detail::Signature<Formal...>, Arg...>
  void launch(const LaunchConfig& config, void (*kernel)(Formal...), Arg&&... args) {
    using Parameters = detail::Signature<Formal...>;
    detail::check_kernel_parameters<Formal...>();
    if constexpr (detail::is_plain_call<Parameters, Arg...>) {
      detail::PlainArguments<Formal...> all{Parameters{}, std::forward<Arg>(args)...};
      add_plain(&config, all.of(detail::routine_of(kernel)));
      note_raw_pointers<Arg...>(all);
    } else {
      detail::write_kernel(blank_call(), kernel, std::forward<Arg>(args)...);
      add_kernel(&config);
    }
  }

  template <class... Arg>
  void launch(const LaunchConfig& config, const Kernel& kernel, Arg&&... args) {
    lay_out(kernel, loose_call(std::forward<Arg>(args)...));
    add_laid_out(kernel, &config);
  }

  template <detail::VariableConfig Config, class... Formal, class... Arg>
    requires detail::accepts<detail::Signature<Formal...>, Arg...>
  void launch(const Config& config, void (*kernel)(Formal...), Arg&&... args) {
    detail::Op& op = blank_call();
    detail::write_kernel(op, kernel, std::forward<Arg>(args)...);
    detail::bind_config(op, detail::loose_arguments(config));
    add_call();
  }

  template <detail::VariableConfig Config, class... Arg>
  void launch(const Config& config, const Kernel& kernel, Arg&&... args) {
    detail::bind_config(lay_out(kernel, loose_call(std::forward<Arg>(args)...)),
                        detail::loose_arguments(config));
    add_laid_out(kernel, nullptr);
  }

  template <detail::CountLike Number, class Fn, class... Arg, class Forms = detail::ForEachForms>
    requires detail::ElementFunctor<Fn, Arg...>
  void for_each(const Number& n, const Fn& f, Arg&&... args) {
    for_each_in_line<Forms>(detail::ForEachSignature<Fn, Arg...>{}, n, f, std::forward<Arg>(args)...);
  }

  template <detail::CountLike Number, class Fn, class... Arg>
    requires std::is_class_v<Fn>
  void device_for_each(const Number& n, const Fn& f, Arg&&... args) {
    for_each_in_line<detail::DeviceOnly>(detail::ForEachSignature<Fn, Arg...>{}, n, f,
                                         std::forward<Arg>(args)...);
  }

  template <class Fn, class... Arg, class Forms = detail::ForEachForms>
    requires detail::ElementFunctorNd<Fn, 2, Arg...>
  void for_each(const detail::Extents<2>& extents, const Fn& f, Arg&&... args) {
    for_each_of<Forms>(extents, f, std::forward<Arg>(args)...);
  }
  template <class Fn, class... Arg, class Forms = detail::ForEachForms>
    requires detail::ElementFunctorNd<Fn, 3, Arg...>
  void for_each(const detail::Extents<3>& extents, const Fn& f, Arg&&... args) {
    for_each_of<Forms>(extents, f, std::forward<Arg>(args)...);
  }
  template <class Fn, class... Arg>
    requires std::is_class_v<Fn>
  void device_for_each(const detail::Extents<2>& extents, const Fn& f, Arg&&... args) {
    for_each_of<detail::DeviceOnly>(extents, f, std::forward<Arg>(args)...);
  }
  template <class Fn, class... Arg>
    requires std::is_class_v<Fn>
  void device_for_each(const detail::Extents<3>& extents, const Fn& f, Arg&&... args) {
    for_each_of<detail::DeviceOnly>(extents, f, std::forward<Arg>(args)...);
  }

  /// Reads a pageable source now, as `cudaMemcpyAsync` does, after launching any earlier calls that may write
  /// it. On a device, a pageable destination has been written when this call returns, or under
  /// `Graphs::always` when `submit` does.
  template <detail::Target Dst, detail::SourceFor<Dst> Src>
  void copy(Dst&& dst, Src&& src) {
    detail::Op& op = blank_call();
    op.subject = detail::element_type<Dst>();
    detail::write_copy(op, dst, src);
    add_call();
  }

  template <detail::Target Dst, class Value = detail::ElementOf<Dst>>
    requires detail::ValueFor<Value, Dst>
  void fill(Dst&& dst, Value&& value) {
    detail::Op& op = blank_call();
    op.subject = detail::element_type<Dst>();
    detail::write_valued(op, NodeKind::fill, dst, std::forward<Value>(value));
    add_call();
  }

  template <class Fn, class... Arg>
    requires detail::HostFunction<Fn, Arg...>
  void host(Fn callable, Arg&&... args) {
    detail::write_host_call(blank_call(), detail::HostSignature<Fn, Arg...>{}, std::move(callable),
                            std::forward<Arg>(args)...);
    add_call();
  }

  /// Adds the work of `fn(cudaStream_t, args...)`. A capture is reused when its arguments come back, so `fn`
  /// must depend on `args...` alone. `fn` is called now, at every step, if it has state, as a lambda with
  /// captures does, or if an argument has no `==`. The same holds for a handle, a host pointer or an object
  /// other than a container of numbers, unless `options.remember` is set.
  template <class Fn, class... Arg>
    requires detail::StreamFunction<Fn, Arg...>
  void stream_task(const CaptureOptions& options, Fn fn, Arg&&... args) {
    detail::write_stream_call(blank_call(), detail::StreamSignature<Fn, Arg...>{}, std::move(fn),
                              std::forward<Arg>(args)...);
    add_task(options, (detail::ShowsItsState<detail::Resolved<Arg>> && ...));
  }
  template <class Fn, class... Arg>
    requires detail::StreamFunction<Fn, Arg...>
  void stream_task(Fn fn, Arg&&... args) {
    stream_task(CaptureOptions{}, std::move(fn), std::forward<Arg>(args)...);
  }

  /// Runs `graph`, as it is now, as one call.
  void embed(const GraphDef& graph);

  /// Calls `fn(cudaStream_t)` now, and adds what it queues, which may be nothing. The recorder's stream is
  /// being captured in some steps and not in others, so `fn` must work either way. If it fails, the step so
  /// far is dropped, and it throws `Errc::capture` with anything that `fn` threw nested in it. `fn` cannot
  /// call this recorder. If it records or waits for an external event, the step so far is launched at once.
  template <std::invocable<cudaStream_t> Fn>
  void capture(const CaptureOptions& options, Fn&& fn) {
    auto call = [&fn](cudaStream_t stream) -> decltype(auto) { return fn(stream); };
    add_capture(options, detail::StreamRoutineFor<decltype(call)>{call});
  }
  template <std::invocable<cudaStream_t> Fn>
  void capture(Fn&& fn) {
    capture(CaptureOptions{}, fn);
  }

  /// Like `capture(fn)`, with the promise that equal keys mean equal work on the same memory. A key's first
  /// call runs `fn` in the stream, its second captures `fn`, and later ones launch that capture for as long
  /// as it is cached. Under `Graphs::always` the first call captures. A key is any copyable value with `==`
  /// and `std::hash`, and keys of two types are never equal. Throws `Errc::capture` if the captured work
  /// copies from pageable memory, leaves memory allocated, or frees memory that it did not allocate.
  template <detail::HashableKey Key, std::invocable<cudaStream_t> Fn>
  void replay(const CaptureOptions& options, const Key& key, Fn&& fn) {
    auto call = [&fn](cudaStream_t stream) -> decltype(auto) { return fn(stream); };
    add_replay(options, detail::ReplayKey::of(key), detail::StreamRoutineFor<decltype(call)>{call});
  }
  template <detail::HashableKey Key, std::invocable<cudaStream_t> Fn>
  void replay(const Key& key, Fn&& fn) {
    replay(CaptureOptions{}, key, fn);
  }

  /// Makes the next `replay` of this key, or of any, call its function again.
  template <detail::HashableKey Key>
  void forget(const Key& key) {
    forget_key(detail::ReplayKey::of(key));
  }
  void forget_all();

  /// Launches the rest of the step without waiting for it, and begins the next step. If it throws, the calls
  /// that have not started are dropped.
  UpdateReport submit();

  /// Waits for the last step, and for nothing that was queued after it, as `GraphExec::wait` does. If calls
  /// have been made since the last `submit`, it submits them first.
  void wait();

  /// Drops the calls of this step that have not started, and then throws `Errc::unsupported` if others have.
  /// To discard whole steps, set `Graphs::always`.
  void discard();

  /// A copy of the last step that was submitted. Throws `Errc::unsupported` if it has captured work that
  /// `GraphDef::from_native` would refuse, or if some of it went to the stream without being recorded, as it
  /// may unless `Graphs::always` is set.
  [[nodiscard]] GraphDef graph() const;

  [[nodiscard]] RecorderStats stats() const;

  using WrongCalls::copy, WrongCalls::fill, WrongCalls::for_each, WrongCalls::host, WrongCalls::launch,
      WrongCalls::stream_task;

 private:
  [[nodiscard]] detail::Recording& recording() const;

  template <class... Arg>
  std::span<const detail::Parameter> loose_call(Arg&&... args) {
    detail::check_kernel_parameters<detail::Resolved<Arg>...>();
    using Loose = detail::Signature<detail::Resolved<Arg>...>;
    detail::Op& op = blank_call();
    op.start(NodeKind::empty, Loose::bytes);
    detail::bind_arguments(Loose{}, op, 0, std::forward<Arg>(args)...);
    return Loose::parameters;
  }

  template <class Forms, class... Formal, class Number, class Fn, class... Arg>
  void for_each_in_line(detail::Signature<Formal...> signature, const Number& n, const Fn& f, Arg&&... args) {
    using All = detail::Signature<std::size_t, Fn, Formal...>;
    if constexpr (detail::is_plain_call<All, Number, const Fn&, Arg...>) {
      detail::check_for_each<Forms, 1, Fn, Formal...>();
      detail::PlainArguments<std::size_t, Fn, Formal...> all{All{}, detail::CheckedCount{}(n), f,
                                                             std::forward<Arg>(args)...};
      add_plain(nullptr, all.of(detail::for_each_routine<Forms, false, Fn, Formal...>()));
      note_raw_pointers<std::size_t, const Fn&, Arg...>(all);
    } else {
      detail::write_for_each<Forms>(blank_call(), signature, n, f, std::forward<Arg>(args)...);
      add_kernel(nullptr);
    }
  }

  template <class Forms, std::size_t Rank, class Fn, class... Arg>
  void for_each_of(const detail::Extents<Rank>& extents, const Fn& f, Arg&&... args) {
    detail::write_for_each_nd<Forms>(blank_call(), detail::ForEachNdSignature<Rank, Fn, Arg...>{}, extents, f,
                                     std::forward<Arg>(args)...);
    add_kernel(nullptr);
  }

  template <class... Arg, class Arguments>
  [[gnu::always_inline]] void note_raw_pointers(const Arguments& arguments) {
    arguments.template for_each_raw_pointer<Arg...>([this](std::uintptr_t at) {
      if (!seen_->contains(at)) [[unlikely]]
        add_raw_pointer(at);
    });
  }
  void add_raw_pointer(std::uintptr_t at);

  // Each call writes the op that the first gives, and the others take it from there.
  [[nodiscard]] detail::Op& blank_call();
  void add_call();
  void add_kernel(const LaunchConfig* config);
  void add_task(const CaptureOptions& options, bool objects_show_state);
  detail::Op& lay_out(const Kernel& kernel, std::span<const detail::Parameter> types);
  void add_laid_out(const Kernel& kernel, const LaunchConfig* config);

  void add_plain(const LaunchConfig* config, const detail::PlainCall& call);
  void add_capture(const CaptureOptions& options, const detail::StreamRoutine& function);
  void add_replay(const CaptureOptions& options, const detail::ReplayKey& key,
                  const detail::StreamRoutine& function);
  void forget_key(const detail::ReplayKey& key);

  std::unique_ptr<detail::Recording> recording_;
  const detail::SeenAddresses* seen_;  // Those of the recording.
};

}  // namespace cudag
