#include "patch/match.hpp"

#include <boost/container_hash/hash.hpp>
#include <functional>

#include "graph/kind.hpp"
#include "graph/used_conditions.hpp"
#include "kinds/comparison.hpp"
#include "order/numbered_graph.hpp"
#include "patch/pairing.hpp"
#include "program/flatten.hpp"
#include "support/fail.hpp"
#include "support/prefetch.hpp"
#include "support/thresholds.hpp"

namespace cudag::detail {
namespace {

template <class... Parts>
[[noreturn, gnu::cold]] void refuse_topology(const Parts&... parts) {
  throw Refusal{text(parts...)};
}

/// What the nodes around a body hand down to it.
struct Around {
  bool enabled = true;
  std::int16_t device = Op::inherited_device;
  bool changed = false;  ///< Something around the body changed, so its unedited nodes must be compared too.
};

std::int16_t device_within(Around around, const Op& op) noexcept {
  return op.device == Op::inherited_device ? around.device : op.device;
}

/// Pairs each slot with the position of the same number. No node of `graph` may have been removed.
Source pair_by_position(const Graph& graph) {
  Source source = source_of(graph);
  source.ids.resize(graph.slot_count());
  for (std::uint32_t slot = 0; slot < source.ids.size(); ++slot) {
    source.ids[slot].slot = source.position_of_slot[slot] = slot;
  }
  return source;
}

class Matcher {
 public:
  Matcher(const Program& program, const Graph& root, TaskBodies& tasks, Patience patience,
          Match& result) noexcept
      : program_{program}, tasks_{tasks}, patience_{patience}, result_{result}, conditions_{root} {}

  void match_body(BodyIndex index, const Graph& graph, Around around, const GraphPtr& captured = {}) {
    check_ready(graph);
    const Body& body = program_.bodies[index];
    const Source& source = body.source;
    if (source.graph_id != graph.id() || around.changed || program_.resources_released ||
        graph.topology_changed_since(source.version)) {
      return match_every_node(index, graph, around, captured);
    }
    graph.for_each_edited(source.version, [&](std::uint32_t slot, const NodeRecord& record) {
      const ExecNodeIndex edited = body.first + source.position_of_slot[slot];
      record.alive() ? match_node(edited, graph, slot, around) : remove(edited);
    });
    result_.versions.emplace_back(index, graph.version());
  }

  void match_given(const Graph& graph, const Match::Given& given) {
    if (program_.bodies[0].source.graph_id != graph.id())
      match_conditions(program_.bodies[0], given.conditions);
    for (const auto [index, slot] : given.pairs)
      slot == none ? remove(index) : match_node(index, graph, slot, {});
  }

  void match_task(ExecNodeIndex index, const Graph& graph, std::uint32_t slot, Around inside) {
    const ExecNode& exec_node = program_.nodes[index];
    const bool same = !program_.stale(exec_node) && same_task(exec_node.op, program_, graph[slot].op);
    if (same && !inside.changed) return;
    GraphPtr captured = program_.bodies[exec_node.first_body].source.captured;
    if (program_.stale(exec_node)) {
      captured = tasks_.any(graph, slot, exec_node.device);
    } else if (!same) {
      captured = tasks_.fresh(graph, slot, exec_node.device);
    }
    inside.changed = true;
    match_body(exec_node.first_body, *captured, inside, captured);
  }

 private:
  void match_every_node(BodyIndex index, const Graph& graph, Around around, const GraphPtr& captured) {
    const Body& body = program_.bodies[index];
    std::vector<std::uint32_t> others;
    const bool in_same_order = is_in_same_order(body, graph, around, others);
    Source source =
        in_same_order ? pair_by_position(graph) : pair_nodes(program_, body, graph, NewNodes::refuse);
    source.captured = captured;
    // A graph's own conditions keep their slots, and the patch refuses a node that takes a further one.
    if (body.source.graph_id != graph.id()) match_conditions(body, conditions_.of(graph));
    for (const std::uint32_t position : others) match_node(body.first + position, graph, position, around);
    if (!in_same_order) match_pairs(body, graph, around, source);
    if (body.source.edge_hash != unknown_edges && source.edge_hash != body.source.edge_hash)
      result_.edges_differ = true;
    result_.sources.emplace_back(index, std::move(source));
  }

  /// Whether `op` is identical to the exec node's and has no body to compare. That holds for most nodes of a
  /// graph that is described again.
  [[nodiscard]] bool needs_no_look(const ExecNode& exec_node, const Op& op, Around around) const {
    return op.kind == exec_node.op.kind &&
           (info(op.kind).toggle == Toggle::patch || op.kind == NodeKind::task) && !exec_node.removed() &&
           !program_.stale(exec_node) && exec_node.enabled() == (around.enabled && op.enabled) &&
           exec_node.device == device_within(around, op) && identical(exec_node.op, op);
  }

  /// Whether `graph` has the body's names and edges in the same order, as it does when the same code has
  /// described it again. If so, `others` gets the nodes that must be compared further. This takes one pass,
  /// since a large graph does not stay in the processor's cache for a second one.
  [[gnu::flatten]] bool is_in_same_order(const Body& body, const Graph& graph, Around around,
                                         std::vector<std::uint32_t>& others) const {
    const std::uint32_t size = body.dag.size();
    if (body.source.graph_id == graph.id() || graph.slot_count() != size || graph.nodes().size != size)
      return false;
    const ExecNode* exec_nodes = program_.nodes.data() + body.first;
    for (std::uint32_t slot = 0; slot < size; ++slot) {
      if (constexpr std::uint32_t ahead = 8; slot + ahead < size) {
        prefetch(graph[slot + ahead]);
        prefetch(exec_nodes[slot + ahead]);
      }
      const NodeRecord& record = graph[slot];
      if (record.generation != 0 || record.name != exec_nodes[slot].name ||
          !same_preds(body.dag.preds(slot), graph.topology(), slot, std::identity{})) {
        others.clear();
        return false;
      }
      if (!needs_no_look(exec_nodes[slot], record.op, around)) others.push_back(slot);
    }
    return true;
  }

  void match_pairs(const Body& body, const Graph& graph, Around around, Source& source) {
    const auto position_of = [&source](std::uint32_t slot) { return source.position_of_slot[slot]; };
    bool same_edges = true;
    for (std::uint32_t position = 0; position < body.dag.size(); ++position) {
      const std::uint32_t slot = source.ids[position].slot;
      if (slot == none) {
        if (!program_.nodes[body.first + position].removed()) remove(body.first + position);
        // A removed node keeps its number for messages.
        source.ids[position] = {body.source.ids[position].slot, none};
        same_edges = false;
        continue;
      }
      match_node(body.first + position, graph, slot, around);
      same_edges = same_edges && same_preds(body.dag.preds(position), graph.topology(), slot, position_of);
    }
    if (!same_edges) source.edge_hash = match_order(body, graph, source);
  }

  template <class F>
  static bool same_preds(std::span<const Link> links, const Topology& topology, std::uint32_t slot,
                         const F& position_of) {
    if (links.size() != topology.in(slot).size) return false;
    const Link* link = links.data();
    bool same = true;
    topology.for_each_in(slot, [&](const EdgeRecord& edge) {
      same = same && *link++ == Link{position_of(edge.from), edge.kind};
    });
    return same;
  }

  static std::uint64_t edge_hash(const Dag& dag) {
    std::uint64_t sum = 0;
    for (std::uint32_t to = 0; to < dag.size(); ++to) {
      for (const Link link : dag.preds(to)) {
        std::size_t hash = 0;
        boost::hash_combine(hash, std::uint64_t{link.from} << 32U | to);
        sum += hash;
      }
    }
    return sum;
  }

  /// Checks that the graph's edges order its nodes as the body's do, and gives a hash of them.
  std::uint64_t match_order(const Body& body, const Graph& graph, const Source& source) const {
    std::vector<std::uint32_t> slots;
    std::vector<bool> live;
    for (const NodeId id : source.ids) {
      live.push_back(graph.contains(id));
      slots.push_back(live.back() ? id.slot : none);
    }
    Dag now = NumberedGraph{graph, std::move(slots)}.dag;
    now.sort();

    const std::int64_t parts = now.size() + std::ssize(now.links) + std::ssize(body.dag.links);
    const OrderChange change = compare_order(
        body.dag, now, live,
        patience_ == Patience::bounded ? threshold::order_visits_per_part * (parts + 1) : INT64_MAX);
    if (change.what == OrderChange::What::nothing) return edge_hash(now) - edge_hash(body.dag);

    const auto label = [&](std::uint32_t position) {
      return live[position] ? graph.label(source.ids[position].slot) : program_.label(body.first + position);
    };
    refuse_order(change.what, label(change.from), label(change.to));
  }

  void match_conditions(const Body& body, std::span<const ResourcePtr> conditions) {
    const auto where = [&] {
      return body.owner == none ? "the graph" : text("the body of ", program_.label(body.owner));
    };
    if (conditions.size() != body.condition_count)
      refuse_topology(where(), " has another number of conditions");
    for (std::uint32_t i = 0; i < body.condition_count; ++i) {
      const ResourcePtr& was = program_.symbols.slots[body.first_symbol + i].symbol;
      if (as<ConditionSymbol>(was).default_value != as<ConditionSymbol>(conditions[i]).default_value) {
        refuse_topology("a condition of ", where(), " has another default");
      }
      take_over(body.first_symbol + i, conditions[i]);
    }
  }

  void take_over(std::uint32_t slot, const ResourcePtr& symbol) {
    if (program_.symbols.slots[slot].symbol == symbol) return;
    if (!result_.symbols) result_.symbols = program_.symbols;
    result_.symbols->replace(slot, symbol);
  }

  void remove(ExecNodeIndex index) {
    if (info(program_.nodes[index].op.kind).toggle != Toggle::patch) {
      refuse_topology(program_.label(index), " was removed, and is no kernel, copy or fill");
    }
    result_.suspects.push_back({index, false, nullptr});
    ++result_.removed;
  }

  void match_node(ExecNodeIndex index, const Graph& graph, std::uint32_t slot, Around around) {
    const ExecNode& exec_node = program_.nodes[index];
    const NodeRecord& record = graph[slot];
    const Op& op = record.op;
    if (op.kind != exec_node.op.kind)
      refuse_topology(graph.label(slot), " takes the place of ", program_.label(index), ", of another kind");
    const KindInfo& kind = info(op.kind);
    const bool enabled = (around.enabled && op.enabled) || kind.toggle == Toggle::never;
    const std::int16_t device = device_within(around, op);
    if (device != exec_node.device) refuse_topology(graph.label(slot), " moved to another device");
    if (enabled != exec_node.enabled() && kind.toggle == Toggle::rebuild) {
      refuse_topology(graph.label(slot), " was ", enabled ? "enabled" : "disabled",
                      ", which takes a rebuild for a ", kind.name, " node");
    }
    if (record.name != exec_node.name) result_.renames.emplace_back(index, record.name);

    if (enabled != exec_node.enabled() || program_.stale(exec_node) || exec_node.removed() ||
        kind.conditional || kind.toggle == Toggle::never || !identical(exec_node.op, op)) {
      result_.suspects.push_back({index, enabled, &op});
    }
    if (op.kind == NodeKind::alloc) match_allocation(index, graph, slot);
    if (exec_node.body_count == 0) return;

    const Around inside{enabled, device, enabled != exec_node.enabled()};
    if (op.kind == NodeKind::task) return match_task(index, graph, slot, inside);
    if (op.kind == NodeKind::repeat) {
      const GraphPtr& unrolled = tasks_.unrolled(graph, slot);
      return match_body(exec_node.first_body, *unrolled, inside, unrolled);
    }
    if (record.bodies().size() != exec_node.body_count)
      refuse_topology(graph.label(slot), " has another number of branches");
    for (std::uint32_t i = 0; i < exec_node.body_count; ++i)
      match_body(exec_node.first_body + i, *record.bodies()[i], inside);
  }

  void match_allocation(ExecNodeIndex index, const Graph& graph, std::uint32_t slot) {
    const ExecNode& exec_node = program_.nodes[index];
    const ResourcePtr& symbol = graph[slot].op.subject;
    // Unedited nodes are not compared, and might still take the old graph buffer.
    if (symbol != exec_node.op.subject && !program_.resources_released &&
        program_.bodies[exec_node.body].source.graph_id == graph.id()) {
      refuse_topology(graph.label(slot), " is new");
    }
    take_over(program_.symbols.slot_of(*exec_node.op.subject), symbol);
  }

  const Program& program_;
  TaskBodies& tasks_;
  Patience patience_;
  Match& result_;
  UsedConditions conditions_;
};

}  // namespace

void Match::clear() noexcept {
  suspects.clear();
  renames.clear();
  versions.clear();
  sources.clear();
  symbols.reset();
  removed = 0;
  edges_differ = false;
}

void match(const Program& program, const Graph& graph, TaskBodies& tasks, Patience patience, Match& result) {
  Matcher{program, graph, tasks, patience, result}.match_body(0, graph, {});
}

void match(const Program& program, const Graph& graph, const Match::Given& given, TaskBodies& tasks,
           Patience patience, Match& result) {
  Matcher{program, graph, tasks, patience, result}.match_given(graph, given);
}

void refuse_order(OrderChange::What what, const std::string& from, const std::string& to) {
  if (what == OrderChange::What::added) refuse_topology("the edge ", from, " -> ", to, " is a new ordering");
  if (what == OrderChange::What::dropped) refuse_topology(from, " is no longer ordered before ", to);
  if (what == OrderChange::What::kind)
    refuse_topology("the edge ", from, " -> ", to, " is or was not a full edge, and changed");
  refuse_topology("too many edges changed to compare, the last of them into ", to);
}

void match_task(const Program& program, ExecNodeIndex index, TaskBodies& tasks, Patience patience,
                Match& result) {
  const ExecNode& task = program.nodes[index];
  const Body& body = program.bodies[task.body];
  const GraphPtr graph = body.source.graph.lock();
  Matcher{program, *graph, tasks, patience, result}.match_task(
      index, *graph, body.source.ids[index - body.first].slot, {task.enabled(), task.device});
}

}  // namespace cudag::detail
