#pragma once

#include "graph/graph.hpp"
#include "graph/kind.hpp"
#include "graph/resolve.hpp"
#include "order/dag.hpp"
#include "program/param_table.hpp"

namespace cudag::detail {

using BodyIndex = std::uint32_t;

/// An exec's own copy of one node.
struct ExecNode {
  enum class State : unsigned char {
    active,
    idle,  ///< The node is enabled but has no work, such as a copy of 0 bytes.
    disabled,
    removed,   ///< The graph's node is gone. This one stays, disabled, to keep the order.
    left_out,  ///< The node, or one around it, is disabled and needs a rebuild to be enabled.
    left_out_removed,
  };

  Op op;
  std::string name;
  BodyIndex body = 0;        ///< The body that the node is in.
  BodyIndex first_body = 0;  ///< The first body that the node holds. A task holds its captured work.
  std::uint32_t body_count = 0;
  std::int16_t device = Op::inherited_device;  ///< The node's own device, or that of a node around it.
  State state = State::active;
  /// The node was made for a later kernel to take over, and is lowered even while it is removed.
  bool spare = false;

  /// Whether the node and every node around it are enabled.
  [[nodiscard]] bool enabled() const noexcept { return state <= State::idle; }
  [[nodiscard]] bool active() const noexcept { return state == State::active; }
  [[nodiscard]] bool removed() const noexcept {
    return state == State::removed || state == State::left_out_removed;
  }
  /// Whether the back end has a node for this one that can be set.
  [[nodiscard]] bool lowered() const noexcept { return state < State::left_out; }
};

inline int device_of(const ExecNode& exec_node, int exec_device) noexcept {
  return exec_node.device == Op::inherited_device ? exec_device : exec_node.device;
}

/// Where the exec nodes of one body came from.
struct Source {
  std::uint64_t graph_id = 0;
  std::uint64_t version = 0;
  std::weak_ptr<Graph> graph;
  GraphPtr captured;        ///< Owns the graph if it is a task's, or an unrolled repeat node.
  std::vector<NodeId> ids;  ///< By position in the body.
  std::vector<std::uint32_t> position_of_slot;
  std::uint64_t edge_hash = 0;  ///< 0 while the graph's edges are those of the body's `dag`.
};

/// A run of exec nodes and the edges among them, as they were when the program was lowered.
struct Body {
  ExecNodeIndex owner = none;
  ExecNodeIndex first = 0;
  std::uint32_t first_symbol = 0;  ///< The body's conditions are the symbols from this slot on.
  std::uint32_t condition_count = 0;
  bool conditional = false;  ///< This is the body of a loop or branch, or lies inside one.
  bool repeated = false;     ///< This is the body of a loop, or lies inside one.
  Dag dag;
  Source source;
};

/// The allocations and conditions of a program. A later graph's symbols take over the slots, and so the
/// values, of the symbols that they match. As an `Environment`, the table gives the present values of
/// `Param`s.
struct SymbolTable final : Environment {
  struct Slot {
    ResourcePtr symbol;
    ExecNodeIndex maker = none;  ///< The node that allocates the buffer.
    ExecNodeIndex user = none;   ///< The node that frees the buffer, or that the condition controls.
    std::uint64_t value = 0;
    Slice kept = {};  ///< The memory of a managed allocation, which the back end made for all launches.
  };

  using Environment::value_of;
  [[nodiscard]] std::uint64_t value_of(const Resource& symbol) const override {
    return slots[slot_of(symbol)].value;
  }

  /// Throws if the program does not make `symbol`.
  [[nodiscard]] std::uint32_t slot_of(const Resource& symbol) const;
  std::uint32_t add(ResourcePtr symbol, ExecNodeIndex maker);
  void replace(std::uint32_t slot, ResourcePtr symbol);

  std::vector<Slot> slots;
  std::unordered_map<const Resource*, std::uint32_t> index;
};

/// An exec's own record of what it runs: a whole tree of graphs, flattened into exec nodes. As an
/// `Environment`, the program gives the values that it runs with.
class Program final : public Environment {
 public:
  [[nodiscard]] std::uint64_t value_of(const Resource& symbol) const override {
    return symbols.value_of(symbol);
  }
  [[nodiscard]] const ParamValue& value_of(const ParamState& param) const override {
    return params.seen(param);
  }

  [[nodiscard]] Work work(ExecNodeIndex index, Bytes& scratch) const {
    return resolve(nodes[index].op, *this, scratch);
  }

  /// Whether the back end may refer to something of this node's that has been released, so that the node must
  /// be set again. Kernels are never stale, because the driver treats their arguments as plain bytes.
  [[nodiscard]] bool stale(const ExecNode& exec_node) const noexcept {
    const NodeKind kind = exec_node.op.kind;
    return (resources_released || exec_node.removed()) &&
           (kind == NodeKind::host || kind == NodeKind::task || info(kind).operands > 0);
  }

  /// The body that a node is in, and the bodies that a node holds.
  [[nodiscard]] const Body& body_of(ExecNodeIndex index) const noexcept { return bodies[nodes[index].body]; }
  [[nodiscard]] std::span<const Body> bodies_in(ExecNodeIndex index) const noexcept {
    return std::span{bodies}.subspan(nodes[index].first_body, nodes[index].body_count);
  }

  /// Returns the name that messages use for a node.
  [[nodiscard]] std::string label(ExecNodeIndex index) const;

  /// Returns the index of the exec node that runs `node`, or `none`.
  [[nodiscard]] ExecNodeIndex exec_node_of(const Node& node) const noexcept;

  /// Returns the graph's node for an exec node, or the task or repeat node that it came from. Returns nothing
  /// if that node is gone.
  [[nodiscard]] std::optional<Node> node_of(ExecNodeIndex index) const;

  /// Append the result of `node_of`, where there is one, for some exec nodes or for all.
  void append_nodes(std::span<const ExecNodeIndex> some, std::vector<Node>& out) const;
  void append_all_nodes(std::vector<Node>& out) const;

  /// Calls `visit` with `index` and with the index of every node inside that one.
  template <class F>
  void for_each_within(ExecNodeIndex index, const F& visit) const {
    visit(index);
    for (const Body& body : bodies_in(index)) {
      for (std::uint32_t i = 0; i < body.dag.size(); ++i) for_each_within(body.first + i, visit);
    }
  }

  std::vector<ExecNode> nodes;
  std::vector<Body> bodies;
  SymbolTable symbols;
  ParamTable params;
  std::size_t removed_count = 0;
  /// The nodes no longer own their buffers and callables, as while the program is cached.
  bool resources_released = false;
};

/// Copies a node's op so that the copy owns no buffer or callable, and has its symbols resolved.
Op non_owning_op(const Program& program, ExecNodeIndex index);

}  // namespace cudag::detail
