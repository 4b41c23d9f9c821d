#pragma once

#include <cudag/buffer_view.hpp>
#include <cudag/detail/count.hpp>
#include <cudag/node.hpp>
#include <vector>

namespace cudag {

template <class Value>
class GraphBuffer;

namespace detail {
/// Some bytes of the allocation that a node makes.
struct GraphSlice {
  Node node;
  ResourcePtr symbol;
  std::size_t offset = 0;
  std::size_t bytes = 0;

  friend bool operator==(const GraphSlice&, const GraphSlice&) = default;
};
}  // namespace detail

struct AllocOptions {
  /// Managed memory, which the host can also touch, in a host node. An exec holds it between launches too.
  bool managed = false;

  /// Other devices that may touch it. Those that the graph's own nodes run on need not be listed.
  std::vector<Device> peers = {};

  friend bool operator==(const AllocOptions&, const AllocOptions&) = default;
};

/// The node that makes a graph buffer. Every use of the buffer must be ordered after it.
class CUDAG_API AllocNode : public detail::TypedNode<AllocNode, NodeKind::alloc> {
 public:
  using TypedNode::TypedNode;

  /// The whole allocation, as elements of `Value`.
  template <class Value>
  [[nodiscard]] GraphBuffer<Value> buffer() const {
    return GraphBuffer<Value>{whole()}.slice(0, size_bytes() / sizeof(Value));
  }

  [[nodiscard]] std::size_t size_bytes() const;
  [[nodiscard]] AllocOptions options() const;

  /// The address that captured code or a native graph had for it, to tell which one it is, or null.
  /// Each exec gives it another. So a graph that does not free it is refused until `buffer` has been called.
  [[nodiscard]] const std::byte* captured_address() const;

  /// Resizes the allocation. Handles and nodes keep the byte ranges that they were given.
  void set_size_bytes(std::size_t bytes) const;

 private:
  [[nodiscard]] detail::GraphSlice whole() const;
};

/// An array that a graph allocates each time it runs. It serves wherever a `Buffer` does.
template <class Value>
class GraphBuffer {
 public:
  using value_type = Value;

  explicit GraphBuffer(detail::GraphSlice slice) noexcept : slice_{std::move(slice)} {}
  GraphBuffer(const GraphBuffer&) = default;
  GraphBuffer& operator=(const GraphBuffer&) = default;

  [[nodiscard]] AllocNode node() const { return {detail::Unchecked{}, Node{slice_.node}}; }
  [[nodiscard]] std::size_t size() const noexcept { return slice_.bytes / sizeof(Value); }
  [[nodiscard]] std::size_t size_bytes() const noexcept { return slice_.bytes; }

  /// Names the allocation's node.
  GraphBuffer named(std::string name) const {
    slice_.node.named(std::move(name));
    return *this;
  }

  /// `n` elements from `offset` on. Throws `Errc::bad_argument` past the end.
  [[nodiscard]] GraphBuffer slice(std::size_t offset, std::size_t n) const {
    detail::check_slice(offset, n, size());
    return GraphBuffer{
        {slice_.node, slice_.symbol, slice_.offset + offset * sizeof(Value), n * sizeof(Value)}};
  }

  /// The same where `offset` or `n` is a `Param` or a `Pack`. The bounds are checked at each `update`.
  template <class Offset, class Number>
    requires detail::MovingBounds<Offset, Number>
  [[nodiscard]] BufferView<Value> slice(const Offset& offset, const Number& n) const {
    return detail::slice_view(*this, offset, n);
  }

  friend bool operator==(const GraphBuffer&, const GraphBuffer&) = default;
  friend const detail::GraphSlice& graph_slice_of(const GraphBuffer& buffer) noexcept {
    return buffer.slice_;
  }

 private:
  detail::GraphSlice slice_;
};

/// The node that frees a graph buffer. Every use of the buffer must be ordered before it.
class CUDAG_API FreeNode : public detail::TypedNode<FreeNode, NodeKind::free> {
 public:
  using TypedNode::TypedNode;

  /// The node whose allocation this frees. Throws `Errc::destroyed_node` if it is gone.
  [[nodiscard]] AllocNode allocation() const;

  template <class Value>
  void set_buffer(const GraphBuffer<Value>& buffer) const {
    set_slice(graph_slice_of(buffer));
  }

 private:
  void set_slice(const detail::GraphSlice& slice) const;
};

namespace detail {
template <class Value>
struct Binder<GraphBuffer<Value>> {
  using Element = Value;
  using Resolved = Value*;
  static void bind(Op& op, Site site, const GraphBuffer<Value>& buffer) {
    const GraphSlice& slice = graph_slice_of(buffer);
    op.bindings.push_back({slice.symbol, slice.offset, slice.bytes, site.position, site.argument,
                           Binding::Form::pointer, site.access});
  }
  static void bind_region(Op& op, Site site, const GraphBuffer<Value>& buffer) {
    bind(op, site, buffer);
    store(op.fields.data() + site.position + sizeof(Resolved), buffer.size_bytes());
  }
};
}  // namespace detail

}  // namespace cudag
