#include "program/flatten.hpp"

#include "graph/kind.hpp"
#include "graph/used_conditions.hpp"
#include "kinds/fields.hpp"
#include "kinds/launch_config.hpp"
#include "order/numbered_graph.hpp"
#include "program/buffer_order.hpp"
#include "support/fail.hpp"

namespace cudag::detail {
namespace {

/// Whether `op` is a kernel that takes no symbol, and so can be checked without looking at other nodes.
bool is_plain_kernel(const Op& op) noexcept {
  return op.kind == NodeKind::kernel && std::ranges::all_of(op.bindings, [](const Binding& binding) {
           const Resource::Sort sort = binding.source->sort();
           return !binding.symbolic() && (sort == Resource::Sort::memory || sort == Resource::Sort::other);
         });
}

class Flattener {
 public:
  Flattener(const Graph& root, TaskBodies& tasks, Program& program) noexcept
      : tasks_{tasks}, program_{program}, conditions_{root} {}

  void add_body(BodyIndex index, const Graph& graph) {
    check_ready(graph);
    const std::size_t first = unchecked_.size();
    add_exec_nodes(index, graph);
    add_inner_bodies(first, graph);
  }

  void add_selection(const Graph& graph, Selection selection) {
    Body& top = program_.bodies[0];
    add_conditions(top, selection.conditions);
    top.source.graph_id = graph.id();
    top.source.graph = std::const_pointer_cast<Graph>(graph.shared_from_this());
    top.source.ids.reserve(selection.slots.size());
    for (const std::uint32_t slot : selection.slots) {
      top.source.ids.push_back(slot == none ? NodeId{none, none} : graph.id_of(slot));
      if (slot != none) {
        add_exec_node(0, graph[slot]);
      } else {
        program_.nodes.emplace_back().state = ExecNode::State::removed;
        ++program_.removed_count;
      }
    }
    top.dag = std::move(selection.dag);
    top.dag.sort();
    add_inner_bodies(0, graph);
  }

  void check() {
    BufferOrder order{program_, program_.symbols};
    Bytes scratch;
    for (const ExecNodeIndex index : unchecked_) {
      ExecNode& exec_node = program_.nodes[index];
      blaming([&] { return program_.label(index); },
              [&] {
                check_place(index);
                tasks_.backend().check(exec_node.op, exec_node.device);
                claim_subject(index, order);
                order.add(index, exec_node.op);
                const Work work = program_.work(index, scratch);
                // A kernel's own configuration was checked when it was set.
                if (exec_node.op.kind != NodeKind::kernel || has_variable_config(exec_node.op))
                  check_fields(work);
                if (exec_node.enabled() && !has_work(work)) exec_node.state = ExecNode::State::idle;
              });
    }
    order.check();
  }

 private:
  void add_conditions(Body& body, std::span<const ResourcePtr> conditions) {
    body.first_symbol = static_cast<std::uint32_t>(program_.symbols.slots.size());
    body.condition_count = static_cast<std::uint32_t>(conditions.size());
    for (const ResourcePtr& condition : conditions) program_.symbols.add(condition, none);
  }

  void add_exec_nodes(BodyIndex index, const Graph& graph) {
    Body& body = program_.bodies[index];
    body.first = static_cast<ExecNodeIndex>(program_.nodes.size());
    add_conditions(body, conditions_.of(graph));

    GraphPtr captured = std::move(body.source.captured);
    Source& source = body.source = source_of(graph);
    source.captured = std::move(captured);
    NumberedGraph numbered{graph};
    source.ids.reserve(numbered.slots.size());
    for (const std::uint32_t slot : numbered.slots) {
      source.ids.push_back(graph.id_of(slot));
      add_exec_node(index, graph[slot]);
    }
    source.position_of_slot = std::move(numbered.position_of_slot);
    body.dag = std::move(numbered.dag);
    body.dag.sort();
  }

  void add_exec_node(BodyIndex body, const NodeRecord& record) {
    const auto index = static_cast<ExecNodeIndex>(program_.nodes.size());
    ExecNode& exec_node = program_.nodes.emplace_back(record.op, record.name, body);
    exec_node.device = record.op.device;
    const Toggle toggle = info(record.op.kind).toggle;
    if (!record.op.enabled) exec_node.state = ExecNode::State::disabled;
    if (const ExecNodeIndex outer = program_.bodies[body].owner; outer != none) {
      const ExecNode& owner = program_.nodes[outer];
      if (exec_node.device == Op::inherited_device) exec_node.device = owner.device;
      if (!owner.enabled() && toggle != Toggle::never) exec_node.state = owner.state;
    }
    if (toggle == Toggle::rebuild && !exec_node.enabled()) exec_node.state = ExecNode::State::left_out;
    if (record.op.kind == NodeKind::alloc) program_.symbols.add(record.op.subject, index);
    if (is_plain_kernel(record.op)) return check_plain_kernel(index, exec_node);
    program_.params.expect(index, record.op);
    program_.params.add(record.op);
    unchecked_.push_back(index);
  }

  /// Most nodes are plain kernels. They are checked as they are added, because a large program does not stay
  /// in the processor's cache until `check`.
  void check_plain_kernel(ExecNodeIndex index, ExecNode& exec_node) const {
    blaming([&] { return program_.label(index); },
            [&] { tasks_.backend().check(exec_node.op, exec_node.device); });
    if (exec_node.enabled() && has_no_threads({&exec_node.op, exec_node.op.fields.data()}))
      exec_node.state = ExecNode::State::idle;
  }

  /// Adds the bodies of the nodes of `graph`, which have just been added. The nodes that may hold a body are
  /// listed as unchecked, from `first` on.
  void add_inner_bodies(std::size_t first, const Graph& graph) {
    for (const std::size_t end = unchecked_.size(); first < end; ++first) {
      const ExecNodeIndex index = unchecked_[first];
      const Body& body = program_.body_of(index);
      add_bodies(index, graph, body.source.ids[index - body.first].slot);
    }
  }

  void add_bodies(ExecNodeIndex index, const Graph& graph, std::uint32_t slot) {
    const NodeKind kind = graph[slot].op.kind;
    std::span<const GraphPtr> graphs = graph[slot].bodies();
    if (kind == NodeKind::task) graphs = {&tasks_.any(graph, slot, program_.nodes[index].device), 1};
    const bool unrolled = kind == NodeKind::repeat;
    if (unrolled) graphs = {&tasks_.unrolled(graph, slot), 1};
    if (graphs.empty()) return;

    const auto first = static_cast<BodyIndex>(program_.bodies.size());
    program_.nodes[index].first_body = first;
    program_.nodes[index].body_count = static_cast<std::uint32_t>(graphs.size());
    program_.bodies.resize(first + graphs.size());
    for (BodyIndex i = 0; i < graphs.size(); ++i) {
      const Body& outer = program_.body_of(index);
      Body& body = program_.bodies[first + i];
      body.owner = index;
      body.conditional = outer.conditional || info(kind).conditional || unrolled;
      body.repeated = outer.repeated || kind == NodeKind::while_loop;
      if (kind == NodeKind::task || unrolled) body.source.captured = graphs[i];
      add_body(first + i, *graphs[i]);
    }
  }

  /// Returns the loop or branch of the top graph that holds the node at `index`, or `none`.
  [[nodiscard]] ExecNodeIndex outermost_conditional(ExecNodeIndex index) const {
    if (!program_.body_of(index).conditional) return none;
    while (program_.body_of(index).conditional) index = program_.body_of(index).owner;
    return index;
  }

  void check_place(ExecNodeIndex index) const {
    const KindInfo& kind = info(program_.nodes[index].op.kind);
    if (!kind.allowed_in_body && program_.body_of(index).conditional) {
      fail(Errc::unsupported, "it is a ", kind.name,
           " node, and the body of a loop or branch cannot hold one: ", "move it before or after ",
           program_.label(outermost_conditional(index)));
    }
    if (program_.nodes[index].op.kind != NodeKind::prefetch) return;
    for (ExecNodeIndex outer = index; outer != none; outer = program_.body_of(outer).owner) {
      if (!program_.body_of(outer).dag.preds(outer - program_.body_of(outer).first).empty()) {
        fail(Errc::unsupported, "a prefetch runs before the launch, so nothing can be ordered before it");
      }
    }
  }

  /// Records which exec node frees an allocation, or is controlled by a condition.
  void claim_subject(ExecNodeIndex index, BufferOrder& order) {
    const Op& op = program_.nodes[index].op;
    if (op.kind != NodeKind::free && !info(op.kind).conditional) return;
    const std::uint32_t slot = program_.symbols.slot_of(*op.subject);
    SymbolTable::Slot& symbol = program_.symbols.slots[slot];
    if (symbol.user != none) {
      fail(Errc::bad_argument,
           op.kind == NodeKind::free ? "its buffer is already freed by " : "its condition already controls ",
           program_.label(symbol.user));
    }
    symbol.user = index;
    if (op.kind != NodeKind::free) return;
    if (program_.body_of(index).conditional &&
        outermost_conditional(index) != outermost_conditional(symbol.maker)) {
      fail(Errc::unsupported, "a loop or branch can free only what it allocates: move the free after ",
           program_.label(outermost_conditional(index)));
    }
    order.add_free(slot);
  }

  TaskBodies& tasks_;
  Program& program_;
  UsedConditions conditions_;
  std::vector<ExecNodeIndex> unchecked_;
};

}  // namespace

Source source_of(const Graph& graph) {
  Source source;
  source.graph_id = graph.id();
  source.version = graph.version();
  source.graph = std::const_pointer_cast<Graph>(graph.shared_from_this());
  source.position_of_slot.assign(graph.slot_count(), none);
  return source;
}

void flatten(const Graph& graph, TaskBodies& tasks, Program& program) {
  program.nodes.reserve(graph.total_size());
  program.bodies.emplace_back();
  Flattener flattener{graph, tasks, program};
  flattener.add_body(0, graph);
  program.params.accept(nullptr);
  flattener.check();
}

void flatten(const Graph& graph, Selection selection, TaskBodies& tasks, Program& program) {
  program.nodes.reserve(selection.slots.size());
  program.bodies.emplace_back();
  Flattener flattener{graph, tasks, program};
  flattener.add_selection(graph, std::move(selection));
  program.params.accept(nullptr);
  flattener.check();
}

}  // namespace cudag::detail
