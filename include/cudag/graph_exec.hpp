#pragma once

#include <cudag/buffer.hpp>
#include <cudag/graph_buffer.hpp>
#include <cudag/node_set.hpp>
#include <cudag/stream.hpp>
#include <cudag/update.hpp>
#include <optional>
#include <vector>

namespace cudag {

namespace detail {
class Exec;
}

/// A graph that is ready to launch. It keeps its own record of what it runs, so editing a
/// `GraphDef` changes nothing here before `update`. Neither a patch nor `launch` waits for the
/// GPU, and destroying an exec does not disturb its queued launches.
class CUDAG_API GraphExec {
 public:
  /// An exec that is empty until its first `update`. Launching it does nothing.
  explicit GraphExec(Location location = Device::current(), const ExecOptions& options = {});

  GraphExec(GraphExec&&) noexcept;
  GraphExec& operator=(GraphExec&&) noexcept;
  ~GraphExec();

  /// Queues one run. Launches of one exec never overlap, whatever their streams. Nor do those of all
  /// execs that have loops or branches on one device: they run in the order of the calls.
  /// Throws `Errc::bad_argument` if `stream` is in another place than the exec.
  void launch(const Stream& stream);

  /// `update` and then `launch`, so that an edit cannot be forgotten.
  UpdateReport launch(const GraphDef& graph, const Stream& stream);

  /// Waits for the last launch, and for nothing that was queued after it. Reports faults and the exceptions
  /// of host nodes as `Stream::sync` does. It returns sooner than that if the graph ends with a small copy.
  void wait();

  /// Does the part of the next launch that can be done ahead.
  void upload(const Stream& stream);

  /// Makes later launches run `graph` as it is now. Queued launches keep their old parameters.
  /// If it throws, the exec is as it was.
  UpdateReport update(const GraphDef& graph);

  /// As above, but throws `Errc::not_updatable` where it would have to instantiate.
  UpdateReport update(const GraphDef& graph, InPlace);

  /// An allocation that the last launch did not free. The buffer keeps the memory, also after the exec has
  /// gone. It is no copy: a later launch of the same shape writes it again, as it would any other buffer.
  /// Throws `Errc::bad_argument` if there is none.
  template <class Value>
  [[nodiscard]] Buffer<Value> buffer(const GraphBuffer<Value>& buffer) const {
    return Buffer<Value>{borrow(graph_slice_of(buffer))};
  }

  /// Waits for the last launch, and moves the contents of such an allocation to an owning buffer.
  template <class Value>
  [[nodiscard]] Buffer<Value> take(const GraphBuffer<Value>& buffer) {
    return Buffer<Value>{take_slice(graph_slice_of(buffer))};
  }

  /// The driver's nodes for `node`, and the node for one of the driver's, until the next update.
  /// The host has none. The exec does not keep the graph alive for `node_of`.
  [[nodiscard]] std::vector<cudaGraphNode_t> native_handles(const Node& node) const;
  [[nodiscard]] std::optional<Node> node_of(cudaGraphNode_t native) const;

  /// The driver's exec, and the graph that it was instantiated from, until the next update.
  /// Null on the host, or while the exec is empty. The driver's exec is ready to be launched. If it takes an
  /// upload or a patch kernel for that, `native_handle` waits for those and for the queued launches, unless
  /// `upload` has queued them.
  [[nodiscard]] cudaGraphExec_t native_handle() const;
  [[nodiscard]] cudaGraph_t native_graph() const;

  /// The nodes whose work the last update changed.
  [[nodiscard]] NodeSet changed_nodes() const;

  [[nodiscard]] bool empty() const noexcept;
  [[nodiscard]] Location location() const;
  [[nodiscard]] ExecOptions options() const;
  [[nodiscard]] CacheStats cache_stats() const;

  /// Changes `ExecOptions::cache_size`, and drops the shapes that no longer fit.
  void set_cache_size(std::size_t topologies);

 private:
  friend struct detail::Internals;
  [[nodiscard]] detail::Exec& exec() const;
  [[nodiscard]] detail::Slice borrow(const detail::GraphSlice& slice) const;
  [[nodiscard]] detail::Slice take_slice(const detail::GraphSlice& slice);

  std::unique_ptr<detail::Exec> exec_;
};

}  // namespace cudag
