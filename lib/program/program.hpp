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
    idle,  ///< It is enabled, and has no work, as a copy of nothing.
    disabled,
    removed,   ///< Its node is gone. It stays, disabled, to pass order on.
    left_out,  ///< It or a node around it is disabled, and takes a rebuild to enable.
    left_out_removed,
  };

  Op op;
  std::string name;
  BodyIndex body = 0;        ///< The one that it is in.
  BodyIndex first_body = 0;  ///< Those that it holds. A task holds the work that was captured.
  std::uint32_t body_count = 0;
  std::int16_t device = Op::inherited_device;  ///< Its own, or that of a node around it.
  State state = State::active;
  bool spare =
      false;  ///< It was made for a later kernel to take over, and gets a node even while it is removed.

  /// It and every node around it are.
  [[nodiscard]] bool enabled() const noexcept { return state <= State::idle; }
  [[nodiscard]] bool active() const noexcept { return state == State::active; }
  [[nodiscard]] bool removed() const noexcept {
    return state == State::removed || state == State::left_out_removed;
  }
  /// The back end has a node for it that can be set.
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
  std::uint32_t first_symbol = 0;  ///< Its conditions are the symbols from here on.
  std::uint32_t condition_count = 0;
  bool conditional = false;  ///< It is, or is inside, the body of a loop or branch.
  bool repeated = false;     ///< The same, of a loop.
  Dag dag;
  Source source;
};

/// The allocations and conditions of a program. A later graph's symbols take over the slots of
/// those that they match, and with them the values. As an `Environment`, it gives `Param`s as they are now.
struct SymbolTable final : Environment {
  struct Slot {
    ResourcePtr symbol;
    ExecNodeIndex maker = none;  ///< The alloc exec node.
    ExecNodeIndex user = none;   ///< The free exec node, or the exec node that a condition controls.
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

/// An exec's own record of what it runs: a whole tree of graphs, flattened into exec nodes.
/// As an `Environment`, it gives the values that it runs with.
class Program final : public Environment {
 public:
  [[nodiscard]] std::uint64_t value_of(const Resource& symbol) const override {
    return symbols.value_of(symbol);
  }
  [[nodiscard]] const ParamValue& value_of(const ParamState& param) const override {
    return params.seen(param);
  }

  [[nodiscard]] Work work(ExecNodeIndex exec_node, Bytes& scratch) const {
    return resolve(nodes[exec_node].op, *this, scratch);
  }

  /// Whether what the back end holds for `exec_node` may have been released, so that it must be set again.
  /// The driver treats a kernel's arguments as mere bytes, and looks into the operands of the others.
  [[nodiscard]] bool stale(const ExecNode& exec_node) const noexcept {
    const NodeKind kind = exec_node.op.kind;
    return (stripped || exec_node.removed()) &&
           (kind == NodeKind::host || kind == NodeKind::task || info(kind).operands > 0);
  }

  /// The body that `exec_node` is in, and those that it holds.
  [[nodiscard]] const Body& body_of(ExecNodeIndex exec_node) const noexcept {
    return bodies[nodes[exec_node].body];
  }
  [[nodiscard]] std::span<const Body> bodies_in(ExecNodeIndex exec_node) const noexcept {
    return std::span{bodies}.subspan(nodes[exec_node].first_body, nodes[exec_node].body_count);
  }

  /// How messages name an exec node.
  [[nodiscard]] std::string label(ExecNodeIndex exec_node) const;

  /// The exec node of a node, or `none`.
  [[nodiscard]] ExecNodeIndex exec_node_of(const Node& node) const noexcept;

  /// The node of an exec node, or of the task or repeat node that it came from. None if that is gone.
  [[nodiscard]] std::optional<Node> node_of(ExecNodeIndex exec_node) const;

  /// Appends `node_of` for each of some exec nodes that has one, or for all.
  void append_nodes(std::span<const ExecNodeIndex> some, std::vector<Node>& out) const;
  void append_all_nodes(std::vector<Node>& out) const;

  /// Calls `visit` with `exec_node` and with every exec node inside it.
  template <class F>
  void for_each_within(ExecNodeIndex exec_node, const F& visit) const {
    visit(exec_node);
    for (const Body& body : bodies_in(exec_node)) {
      for (std::uint32_t i = 0; i < body.dag.size(); ++i) for_each_within(body.first + i, visit);
    }
  }

  std::vector<ExecNode> nodes;
  std::vector<Body> bodies;
  SymbolTable symbols;
  ParamTable params;
  std::size_t removed_count = 0;
  bool stripped = false;  ///< It waits in the cache, and has let go of what its nodes owned.
};

/// A copy of the exec node's op that owns no buffer or callable, with its symbols resolved.
Op non_owning_op(const Program& program, ExecNodeIndex exec_node);

}  // namespace cudag::detail
