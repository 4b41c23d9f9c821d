#pragma once

#include <cudag/capture.hpp>
#include <cudag/control_nodes.hpp>
#include <cudag/detail/wrong_calls.hpp>
#include <cudag/flow.hpp>
#include <cudag/graph_exec.hpp>
#include <cudag/graph_range.hpp>
#include <cudag/hazard.hpp>
#include <cudag/kernel_node.hpp>
#include <cudag/memory_nodes.hpp>
#include <cudag/native_graph.hpp>
#include <cudag/param.hpp>
#include <cudag/rebind_options.hpp>
#include <cudag/repeat_node.hpp>
#include <cudag/simple_nodes.hpp>
#include <string_view>

namespace cudag {

/// How deep bodies may nest, and how many nodes a graph may have with its bodies after `embed`.
/// Past either, the builder throws `Errc::unsupported`.
inline constexpr std::size_t max_depth = 64;
inline constexpr std::size_t max_embedded_nodes = std::size_t{1} << 20;

/// A shared handle to the description of a graph. It lives in host memory and needs no GPU.
/// A builder that throws has changed nothing.
class CUDAG_API GraphDef : detail::WrongCalls {
 public:
  GraphDef();

  // Moving copies, so that no handle is ever left empty.
  GraphDef(const GraphDef&) = default;
  GraphDef& operator=(const GraphDef&) = default;

  /// Launches a `__global__` function. The compiler checks and converts the arguments.
  template <class... Formal, class... Arg>
    requires detail::accepts<detail::Signature<Formal...>, Arg...>
  KernelNode launch(const LaunchConfig& config, void (*kernel)(Formal...), Arg&&... args) const {
    return add_kernel(&config, detail::kernel_op(kernel, std::forward<Arg>(args)...));
  }

  /// Launches a `Kernel`. A wrong argument count or size throws `Errc::bad_argument`.
  template <class... Arg>
  KernelNode launch(const LaunchConfig& config, const Kernel& kernel, Arg&&... args) const {
    return add_kernel(&config, detail::checked_kernel_op(Node{}, kernel, std::forward<Arg>(args)...));
  }

  /// The same two with a configuration that follows `Param`s: `grid_for`, or any `Pack<LaunchConfig>`.
  /// While a size of its grid is zero, the node does nothing.
  template <detail::VariableConfig Config, class... Formal, class... Arg>
    requires detail::accepts<detail::Signature<Formal...>, Arg...>
  KernelNode launch(const Config& config, void (*kernel)(Formal...), Arg&&... args) const {
    return add<KernelNode>(detail::configured(detail::kernel_op(kernel, std::forward<Arg>(args)...), config));
  }
  template <detail::VariableConfig Config, class... Arg>
  KernelNode launch(const Config& config, const Kernel& kernel, Arg&&... args) const {
    return add<KernelNode>(
        detail::configured(detail::checked_kernel_op(Node{}, kernel, std::forward<Arg>(args)...), config));
  }

  /// Calls a `__host__ __device__` functor as `f(i, args...)` for each `i < n`.
  /// In a file that no CUDA compiler sees, the node has a host form only.
  template <detail::CountLike Number, class Fn, class... Arg, class Forms = detail::ForEachForms>
    requires detail::ElementFunctor<Fn, Arg...>
  KernelNode for_each(const Number& n, const Fn& f, Arg&&... args) const {
    return add_kernel(nullptr, detail::for_each_op<Forms>(detail::ForEachSignature<Fn, Arg...>{}, n, f,
                                                          std::forward<Arg>(args)...));
  }

  /// With `{nx, ny}` or `{nx, ny, nz}`, calls `f(x, y, args...)` or `f(x, y, z, args...)`. `x` varies
  /// fastest.
  template <class Fn, class... Arg, class Forms = detail::ForEachForms>
    requires detail::ElementFunctorNd<Fn, 2, Arg...>
  KernelNode for_each(const detail::Extents<2>& extents, const Fn& f, Arg&&... args) const {
    return add_kernel(nullptr, detail::for_each_nd_op<Forms>(detail::ForEachNdSignature<2, Fn, Arg...>{},
                                                             extents, f, std::forward<Arg>(args)...));
  }
  template <class Fn, class... Arg, class Forms = detail::ForEachForms>
    requires detail::ElementFunctorNd<Fn, 3, Arg...>
  KernelNode for_each(const detail::Extents<3>& extents, const Fn& f, Arg&&... args) const {
    return add_kernel(nullptr, detail::for_each_nd_op<Forms>(detail::ForEachNdSignature<3, Fn, Arg...>{},
                                                             extents, f, std::forward<Arg>(args)...));
  }

  /// The same for a `__device__` functor. The node has no host form.
  template <detail::CountLike Number, class Fn, class... Arg>
    requires std::is_class_v<Fn>
  KernelNode device_for_each(const Number& n, const Fn& f, Arg&&... args) const {
    return add_kernel(nullptr, detail::for_each_op<detail::DeviceOnly>(detail::ForEachSignature<Fn, Arg...>{},
                                                                       n, f, std::forward<Arg>(args)...));
  }

  template <class Fn, class... Arg>
    requires std::is_class_v<Fn>
  KernelNode device_for_each(const detail::Extents<2>& extents, const Fn& f, Arg&&... args) const {
    return add_kernel(nullptr,
                      detail::for_each_nd_op<detail::DeviceOnly>(detail::ForEachNdSignature<2, Fn, Arg...>{},
                                                                 extents, f, std::forward<Arg>(args)...));
  }
  template <class Fn, class... Arg>
    requires std::is_class_v<Fn>
  KernelNode device_for_each(const detail::Extents<3>& extents, const Fn& f, Arg&&... args) const {
    return add_kernel(nullptr,
                      detail::for_each_nd_op<detail::DeviceOnly>(detail::ForEachNdSignature<3, Fn, Arg...>{},
                                                                 extents, f, std::forward<Arg>(args)...));
  }

  /// Copies between operands of one size and element type, which must not overlap. An operand is a
  /// buffer, a `std::span`, a named container, or one of them inside `pitched`. The node keeps the
  /// address of a span or container, so the caller keeps it in place.
  template <detail::Target Dst, detail::SourceFor<Dst> Src>
  CopyNode copy(Dst&& dst, Src&& src) const {
    return add<CopyNode>(detail::typed<Dst>(detail::copy_op(dst, src)));
  }

  /// Sets every element of an operand to `value`.
  template <detail::Target Dst, class Value = detail::ElementOf<Dst>>
    requires detail::ValueFor<Value, Dst>
  FillNode fill(Dst&& dst, Value&& value) const {
    return add<FillNode>(
        detail::typed<Dst>(detail::value_op(NodeKind::fill, dst, std::forward<Value>(value))));
  }

  /// Writes, or waits for, a value in an operand of one 32- or 64-bit integer.
  template <detail::Target Cell, detail::ValueFor<Cell> Value>
    requires detail::Word<Cell>
  WriteValueNode write_value(Cell&& word, Value&& value) const {
    return add<WriteValueNode>(detail::typed<Cell>(detail::value_op(NodeKind::write_value, word, value)));
  }
  template <detail::Word Cell, detail::ValueFor<Cell> Value>
  WaitValueNode wait_value(Cell&& word, Value&& value, WaitUntil until = WaitUntil::at_least) const {
    return add_wait(
        detail::typed<Cell>(detail::value_op(NodeKind::wait_value, word, value, detail::Access::read)),
        until);
  }

  /// Prefetches managed memory to `destination` before each launch.
  template <detail::BufferLike Buf>
  PrefetchNode prefetch(const Buf& buffer, Location destination) const {
    return add_prefetch(detail::operand_op<Buf>(NodeKind::prefetch, 0, buffer, {0, 0, detail::Access::none}),
                        destination);
  }

  /// Calls `callable(args...)` on the CPU, with `args...` resolved and owned as a kernel's are. If it throws,
  /// later nodes still run and the stream's next `sync` rethrows.
  template <class Fn, class... Arg>
    requires detail::HostFunction<Fn, Arg...>
  HostNode host(Fn callable, Arg&&... args) const {
    return add_host(detail::host_op(detail::HostSignature<Fn, Arg...>{}, std::move(callable),
                                    std::forward<Arg>(args)...));
  }

  /// Adds a node that only orders its neighbours: CUDA's empty node.
  EmptyNode join() const;

  RecordNode record(const Event& event) const;
  WaitNode wait(const Event& event) const;

  /// Adds a copy of `child`, made as `clone` makes one.
  ChildNode embed(const GraphDef& child) const;

  /// Allocates `n` elements at each launch. In a loop or branch, that happens once, outside it.
  template <class Value>
  GraphBuffer<Value> allocate(detail::Count n, const AllocOptions& options = {}) const {
    static_assert(std::is_trivially_copyable_v<Value>, "a GraphBuffer holds trivially copyable elements");
    return add_alloc(detail::byte_count(n.value, sizeof(Value)), options).template buffer<Value>();
  }

  /// Frees the whole allocation that `buffer` is part of.
  template <class Value>
  FreeNode deallocate(const GraphBuffer<Value>& buffer) const {
    return add_free(graph_slice_of(buffer));
  }

  /// A condition that takes `default_value` each time this graph or body starts.
  [[nodiscard]] Condition condition(unsigned default_value = 0) const;

  /// Each throws `Errc::bad_argument` if `condition` already controls a node, and
  /// `Errc::foreign_node` unless this graph, or one around it, made it.
  IfNode if_then(const Condition& condition) const;
  IfNode if_else(const Condition& condition) const;
  WhileNode while_loop(const Condition& condition) const;
  SwitchNode switch_on(const Condition& condition, detail::Count branches) const;

  /// A loop of `n` passes, where `n` is a number, a `Param`, a `Pack` or a `value_at`.
  template <detail::CountLike Number>
  RepeatNode repeat(const Number& n, const RepeatOptions& options = {}) const {
    return add_repeat(detail::count_op(n), options);
  }

  /// Sets `condition` from a buffer of one `bool` or integer. A value that `unsigned` cannot hold is true,
  /// and numbers no branch.
  template <detail::BufferLike Buf>
    requires std::is_integral_v<detail::ElementOf<Buf>> &&
             (sizeof(detail::ElementOf<Buf>) <= sizeof(std::uint64_t))
  KernelNode set_condition(const Condition& condition, const Buf& word) const {
    return add_set_condition(condition, detail::view_call(word, detail::Access::read),
                             detail::number_type<detail::ElementOf<Buf>>());
  }

  /// Calls `fn(cudaStream_t, args...)` now, and adds the work that it queues as ordinary nodes, which own
  /// `args...`. Graph buffers, conditions, and buffers or pointers that follow a `Param` arrive as
  /// placeholders, which `fn` must only pass on. Any other `Param` or `Pack` needs `stream_task`, or else
  /// `passed_on`, with which `fn` is called two or four times. Throws `Errc::capture`, with anything that
  /// `fn` threw nested in it.
  template <class Fn, class... Arg>
    requires detail::StreamFunction<Fn, Arg...> && detail::Capturable<Arg...>
  Flow capture(const CaptureOptions& options, Fn&& fn, Arg&&... args) const {
    const auto call = [&fn](cudaStream_t stream, auto&... resolved) -> decltype(auto) {
      return fn(stream, resolved...);
    };
    detail::Op op = detail::stream_op(detail::StreamSignature<std::decay_t<Fn>, Arg...>{}, call,
                                      std::forward<Arg>(args)...);
    detail::check_passed_on(
        op, std::array<bool, sizeof...(Arg)>{detail::is_passed_on<std::remove_cvref_t<Arg>>...});
    return capture_call(options, std::move(op));
  }
  template <class Fn, class... Arg>
    requires detail::StreamFunction<Fn, Arg...> && detail::Capturable<Arg...>
  Flow capture(Fn&& fn, Arg&&... args) const {
    return capture(CaptureOptions{}, fn, std::forward<Arg>(args)...);
  }

  /// Opens a capture for code that does not fit in one callable. Until it ends, `instantiate` and
  /// `update` of this graph throw `Errc::capture`.
  [[nodiscard]] Capture begin_capture(const CaptureOptions& options = {}) const {
    return open_capture(options, detail::error_calls());
  }

  /// Keeps `fn`, which each exec calls as `fn(cudaStream_t, args...)` to capture its work. It must
  /// depend on `args...` alone. A `Param` arrives as its real value.
  template <class Fn, class... Arg>
    requires detail::StreamFunction<Fn, Arg...>
  TaskNode stream_task(const CaptureOptions& options, Fn fn, Arg&&... args) const {
    return add_task(options, detail::stream_op(detail::StreamSignature<Fn, Arg...>{}, std::move(fn),
                                               std::forward<Arg>(args)...));
  }
  template <class Fn, class... Arg>
    requires detail::StreamFunction<Fn, Arg...>
  TaskNode stream_task(Fn fn, Arg&&... args) const {
    return stream_task(CaptureOptions{}, std::move(fn), std::forward<Arg>(args)...);
  }

  /// Points each node that uses the memory of `from` at `to`, with the same offset, in bodies too. It goes by
  /// address, so it finds aliases, raw pointers and addresses inside arguments. A node that takes a `Param`
  /// goes on following that. Gives the number of nodes that changed. Throws `Errc::bad_argument`, having
  /// changed nothing, if `to` is too small, a node's bytes are only partly in `from`, a raw pointer
  /// may as well be a neighbour's, a captured kernel would get a less aligned pointer, or a table that a node
  /// takes holds the address.
  template <class Value>
  std::size_t rebind(const Buffer<Value>& from, const Buffer<Value>& to,
                     const RebindOptions& options = {}) const {
    return rebind_slice(slice_of(from), detail::view_call(to), options);
  }
  template <class Value>
  std::size_t rebind(const Buffer<Value>& from, const Param<Buffer<Value>>& to,
                     const RebindOptions& options = {}) const {
    return rebind_slice(slice_of(from), detail::view_call(to), options);
  }

  /// The nodes and edges of this graph, without those of its bodies.
  [[nodiscard]] GraphRange<Node> nodes() const noexcept { return GraphRange<Node>{graph_}; }
  [[nodiscard]] GraphRange<Edge> edges() const noexcept { return GraphRange<Edge>{graph_}; }
  [[nodiscard]] std::size_t size() const noexcept;
  [[nodiscard]] bool is_empty() const noexcept { return size() == 0; }
  [[nodiscard]] std::optional<Node> find(std::string_view name) const;
  [[nodiscard]] std::vector<Node> find_all(std::string_view name) const;

  /// The first, or all, of those that launch a `Kernel` or a `__global__` function, captured ones too.
  [[nodiscard]] std::optional<KernelNode> find(const Kernel& kernel) const;
  [[nodiscard]] std::vector<KernelNode> find_all(const Kernel& kernel) const;
  template <class... Formal>
  [[nodiscard]] std::optional<KernelNode> find(void (*kernel)(Formal...)) const {
    return find(Kernel{kernel});
  }
  template <class... Formal>
  [[nodiscard]] std::vector<KernelNode> find_all(void (*kernel)(Formal...)) const {
    return find_all(Kernel{kernel});
  }

  /// False for a body whose node was destroyed.
  [[nodiscard]] bool valid() const noexcept;

  /// A copy that shares buffers, `Param`s and callables, and has its own conditions and graph buffers.
  [[nodiscard]] GraphDef clone() const;

  /// In a clone or an embedded copy, what stands for the original's node, buffer, condition or body.
  /// Throws `Errc::foreign_node` or `Errc::destroyed_node` if nothing does.
  template <std::derived_from<Node> Handle>
  [[nodiscard]] Handle counterpart(const Handle& node) const {
    return Handle(counterpart_of(node));
  }
  template <class Value>
  [[nodiscard]] GraphBuffer<Value> counterpart(const GraphBuffer<Value>& buffer) const {
    return GraphBuffer<Value>{counterpart_of(graph_slice_of(buffer))};
  }
  [[nodiscard]] Condition counterpart(const Condition& condition) const;
  [[nodiscard]] GraphDef counterpart(const GraphDef& body) const;

  /// Each unordered pair of nodes whose accesses conflict. Two nodes of one capture are no such pair.
  [[nodiscard]] std::vector<Hazard> hazards() const;

  /// Adds the edges that make the graph act as its nodes would, run one by one in creation order. A node
  /// with unknown accesses is ordered against all others, and the branches of one capture stay side by side.
  void order_by_data() const;

  [[nodiscard]] GraphExec instantiate(Location location = Device::current(),
                                      const ExecOptions& options = {}) const;

  /// Reads a graph that was made elsewhere. It stays the caller's, and may be destroyed afterwards.
  /// The nodes keep `owner` and the graph's user objects. For a graph that allocates, that takes either an
  /// `owner` that keeps the graph alive, or the one exec that the driver allows it. Throws
  /// `Errc::unsupported`, naming the kind, at a node that the driver cannot describe.
  [[nodiscard]] static GraphDef from_native(cudaGraph_t graph, std::shared_ptr<const void> owner = {});

  /// Lowers the graph as it is now, with its edges as written.
  [[nodiscard]] NativeGraph to_native(Device device = Device::current()) const;

  [[nodiscard]] std::size_t hash() const noexcept { return std::hash<detail::Graph*>{}(graph_.get()); }

  friend bool operator==(const GraphDef& a, const GraphDef& b) noexcept { return a.graph_ == b.graph_; }

  using WrongCalls::capture;
  using WrongCalls::copy;
  using WrongCalls::fill;
  using WrongCalls::for_each;
  using WrongCalls::host;
  using WrongCalls::launch;
  using WrongCalls::stream_task;

 private:
  friend struct detail::Internals;
  explicit GraphDef(std::shared_ptr<detail::Graph> graph) noexcept : graph_{std::move(graph)} {}

  template <class Handle>
  Handle add(detail::Op&& op) const {
    return {detail::Unchecked{}, add_node(std::move(op))};
  }
  Node add_node(detail::Op&& op) const;
  KernelNode add_kernel(const LaunchConfig* config, detail::Op&& op) const;
  KernelNode add_set_condition(const Condition& condition, detail::Op&& word, detail::NumberType type) const;
  RepeatNode add_repeat(detail::Op&& count, const RepeatOptions& options) const;
  std::size_t rebind_slice(const detail::Slice& from, const detail::Op& to,
                           const RebindOptions& options) const;
  WaitValueNode add_wait(detail::Op&& op, WaitUntil until) const;
  PrefetchNode add_prefetch(detail::Op&& op, Location destination) const;
  HostNode add_host(detail::Op&& call) const;
  AllocNode add_alloc(std::size_t bytes, const AllocOptions& options) const;
  FreeNode add_free(const detail::GraphSlice& slice) const;
  [[nodiscard]] Capture open_capture(const CaptureOptions& options, detail::ErrorCalls errors) const;
  TaskNode add_task(const CaptureOptions& options, detail::Op&& op) const;
  Flow capture_call(const CaptureOptions& options, detail::Op&& call) const;
  [[nodiscard]] Node counterpart_of(const Node& node) const;
  [[nodiscard]] detail::GraphSlice counterpart_of(const detail::GraphSlice& slice) const;

  std::shared_ptr<detail::Graph> graph_;
};

}  // namespace cudag

template <>
struct std::hash<cudag::GraphDef> {
  std::size_t operator()(const cudag::GraphDef& graph) const noexcept { return graph.hash(); }
};
