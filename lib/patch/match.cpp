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

namespace cudag::detail {
namespace {

template <class... Parts>
[[noreturn, gnu::cold]] void refuse_shape(const Parts&... parts) {
  throw Refusal{text(parts...)};
}

/// What the nodes around a body hand down to it.
struct Around {
  bool enabled = true;
  std::int16_t device = Op::inherited_device;
  bool changed = false;  ///< So that nodes which were not edited must be looked at too.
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
    if (source.graph_id != graph.id() || around.changed || program_.stripped ||
        graph.reshaped_since(source.version)) {
      return match_every_node(index, graph, around, captured);
    }
    graph.for_each_edited(source.version, [&](std::uint32_t slot, const NodeRecord& record) {
      const ExecNodeIndex exec_node = body.first + source.position_of_slot[slot];
      record.alive() ? match_node(exec_node, graph, slot, around) : remove(exec_node);
    });
    result_.versions.emplace_back(index, graph.version());
  }

  void match_given(const Graph& graph, const Match::Given& given) {
    if (program_.bodies[0].source.graph_id != graph.id())
      match_conditions(program_.bodies[0], given.conditions);
    for (const auto [exec_node, slot] : given.pairs)
      slot == none ? remove(exec_node) : match_node(exec_node, graph, slot, {});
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

  /// Whether the node does just what its exec node does and has no body to look into, as most do in a graph
  /// that is described again.
  [[nodiscard]] bool needs_no_look(const ExecNode& exec_node, const Op& op, Around around) const {
    return op.kind == exec_node.op.kind &&
           (info(op.kind).toggle == Toggle::patch || op.kind == NodeKind::task) && !exec_node.removed() &&
           !program_.stale(exec_node) && exec_node.enabled() == (around.enabled && op.enabled) &&
           exec_node.device == device_within(around, op) && identical(exec_node.op, op);
  }

  /// Whether `graph` was described anew by code like that which described the body: the same names and
  /// edges in the same order. If so, `others` gets the nodes that need a look. This is
  /// one pass, since a large graph does not stay in the cache for a second.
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
        source.ids[position] = {body.source.ids[position].slot, none};  // Keeps its number for messages.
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

    // Past this, comparing would take longer than instantiating.
    constexpr std::int64_t visits_per_part = 256;
    const std::int64_t parts = now.size() + std::ssize(now.links) + std::ssize(body.dag.links);
    const OrderChange change = compare_order(
        body.dag, now, live, patience_ == Patience::bounded ? visits_per_part * (parts + 1) : INT64_MAX);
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
    if (conditions.size() != body.condition_count) refuse_shape(where(), " has another number of conditions");
    for (std::uint32_t i = 0; i < body.condition_count; ++i) {
      const ResourcePtr& was = program_.symbols.slots[body.first_symbol + i].symbol;
      if (as<ConditionSymbol>(was).default_value != as<ConditionSymbol>(conditions[i]).default_value) {
        refuse_shape("a condition of ", where(), " has another default");
      }
      take_over(body.first_symbol + i, conditions[i]);
    }
  }

  void take_over(std::uint32_t slot, const ResourcePtr& symbol) {
    if (program_.symbols.slots[slot].symbol == symbol) return;
    if (!result_.symbols) result_.symbols = program_.symbols;
    result_.symbols->replace(slot, symbol);
  }

  void remove(ExecNodeIndex exec_node) {
    if (info(program_.nodes[exec_node].op.kind).toggle != Toggle::patch) {
      refuse_shape(program_.label(exec_node), " was removed, and is no kernel, copy or fill");
    }
    result_.suspects.push_back({exec_node, false, nullptr});
    ++result_.removed;
  }

  void match_node(ExecNodeIndex index, const Graph& graph, std::uint32_t slot, Around around) {
    const ExecNode& exec_node = program_.nodes[index];
    const NodeRecord& record = graph[slot];
    const Op& op = record.op;
    if (op.kind != exec_node.op.kind)
      refuse_shape(graph.label(slot), " takes the place of ", program_.label(index), ", of another kind");
    const KindInfo& kind = info(op.kind);
    const bool enabled = (around.enabled && op.enabled) || kind.toggle == Toggle::never;
    const std::int16_t device = device_within(around, op);
    if (device != exec_node.device) refuse_shape(graph.label(slot), " moved to another device");
    if (enabled != exec_node.enabled() && kind.toggle == Toggle::rebuild) {
      refuse_shape(graph.label(slot), " was ", enabled ? "enabled" : "disabled",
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
      refuse_shape(graph.label(slot), " has another number of branches");
    for (std::uint32_t i = 0; i < exec_node.body_count; ++i)
      match_body(exec_node.first_body + i, *record.bodies()[i], inside);
  }

  void match_allocation(ExecNodeIndex index, const Graph& graph, std::uint32_t slot) {
    const ExecNode& exec_node = program_.nodes[index];
    const ResourcePtr& symbol = graph[slot].op.subject;
    // Nodes that were not edited, and so are not looked at, might still take the old one.
    if (symbol != exec_node.op.subject && !program_.stripped &&
        program_.bodies[exec_node.body].source.graph_id == graph.id()) {
      refuse_shape(graph.label(slot), " is new");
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
  if (what == OrderChange::What::added) refuse_shape("the edge ", from, " -> ", to, " is a new ordering");
  if (what == OrderChange::What::dropped) refuse_shape(from, " is no longer ordered before ", to);
  if (what == OrderChange::What::kind)
    refuse_shape("the edge ", from, " -> ", to, " is or was not a full edge, and changed");
  refuse_shape("too many edges changed to compare, the last of them into ", to);
}

void match_task(const Program& program, ExecNodeIndex exec_node, TaskBodies& tasks, Patience patience,
                Match& result) {
  const ExecNode& task = program.nodes[exec_node];
  const Body& body = program.bodies[task.body];
  const GraphPtr graph = body.source.graph.lock();
  Matcher{program, *graph, tasks, patience, result}.match_task(
      exec_node, *graph, body.source.ids[exec_node - body.first].slot, {task.enabled(), task.device});
}

}  // namespace cudag::detail
