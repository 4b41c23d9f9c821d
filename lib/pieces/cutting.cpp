#include "pieces/cutting.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "graph/used_conditions.hpp"
#include "program/backend.hpp"

namespace cudag::detail {
namespace {

/// Calls `visit` with each graph buffer and condition that a node or its bodies make or use.
template <class Visit>
void for_each_symbol(const NodeRecord& record, const Visit& visit) {
  const Op& op = record.op;
  if (op.subject && op.subject->sort() == Resource::Sort::allocation) visit(op.subject);
  for_each_source(op, Resource::Sort::allocation, visit);
  for_each_condition(op, visit);
  for (const GraphPtr& body : record.bodies()) {
    for (const ResourcePtr& condition : body->conditions()) visit(condition);
    body->for_each_node([&](std::uint32_t, const NodeRecord& inner) { for_each_symbol(inner, visit); });
  }
}

void check_cuts_allowed(const Graph& graph, std::uint32_t slot) {
  if (rules_out_cuts(graph[slot].op)) throw Refusal{text(graph.label(slot), " needs the graph in one piece")};
  for (const GraphPtr& body : graph[slot].bodies())
    body->for_each_node([&](std::uint32_t inner, const NodeRecord&) { check_cuts_allowed(*body, inner); });
}

/// Gives each vertex a level that rises along every edge. A leaf comes as early as it can, and any other
/// vertex just before its first successor, so that the inputs of a long chain do not all gather at its start.
std::vector<std::uint32_t> levels_of(const Dag& dag) {
  std::vector<std::uint32_t> levels(dag.size());
  for (const std::uint32_t vertex : dag.order) {
    for (const Link link : dag.preds(vertex))
      levels[vertex] = std::max(levels[vertex], levels[link.from] + 1);
  }
  std::vector<std::uint32_t> latest(dag.size(), none);
  for (std::uint32_t place = dag.size(); place-- > 0;) {
    const std::uint32_t vertex = dag.order[place];
    if (latest[vertex] != none) levels[vertex] = latest[vertex];
    for (const Link link : dag.preds(vertex))
      latest[link.from] = std::min(latest[link.from], levels[vertex] - 1);
  }
  return levels;
}

struct Level {
  std::uint32_t width = 0;
  std::uint32_t tied_to = 0;  ///< No cut may come between this level and that later one.
  std::size_t weight = 0;     ///< The number of nodes in the level, with those of their bodies.
  std::size_t first = 0;      ///< Where the level begins in a list of all nodes, sorted by level.
};

std::vector<Level> measure_levels(const Subgraph& nodes, const Dag& dag,
                                  const std::vector<std::uint32_t>& level_of) {
  std::vector<Level> levels(std::ranges::max(level_of) + 1);
  const auto tie = [&](std::uint32_t one, std::uint32_t other) {
    std::uint32_t& tied_to = levels[std::min(one, other)].tied_to;
    tied_to = std::max({tied_to, one, other});
  };
  std::unordered_map<const Resource*, std::uint32_t> first_seen;
  for (std::uint32_t vertex = 0; vertex < dag.size(); ++vertex) {
    const NodeRecord& record = nodes.graph()[nodes.slots()[vertex]];
    const std::uint32_t level = level_of[vertex];
    ++levels[level].width;
    ++levels[level].weight;
    for (const GraphPtr& body : record.bodies()) levels[level].weight += body->total_size();
    for (const Link link : dag.preds(vertex)) {
      if (link.kind != EdgeKind::full) tie(level_of[link.from], level);
    }
    for_each_symbol(record, [&](const ResourcePtr& symbol) {
      tie(first_seen.try_emplace(symbol.get(), level).first->second, level);
    });
  }
  for (std::size_t i = 1; i < levels.size(); ++i) levels[i].first = levels[i - 1].first + levels[i - 1].width;
  return levels;
}

/// Ties each level to the next, unless every last node up to it has an edge to every first node after it.
void tie_unordered_levels(const Dag& dag, const std::vector<std::uint32_t>& level_of,
                          std::vector<Level>& levels) {
  const auto count = static_cast<std::uint32_t>(levels.size());
  // A vertex is a last node for the cuts after the levels from its own up to `last_until`, and a first node
  // for those from `first_from` up to its own.
  std::vector<std::uint32_t> last_until(dag.size(), count);
  std::vector<std::uint32_t> first_from(dag.size(), 0);
  for (std::uint32_t vertex = 0; vertex < dag.size(); ++vertex) {
    for (const Link link : dag.preds(vertex)) {
      first_from[vertex] = std::max(first_from[vertex], level_of[link.from]);
      if (link.kind != EdgeKind::launch_completion)
        last_until[link.from] = std::min(last_until[link.from], level_of[vertex]);
    }
  }
  struct Counts {
    std::int64_t last_nodes = 0;
    std::int64_t first_nodes = 0;
    std::int64_t edges = 0;
  };
  std::vector<Counts> differences(count + 1);
  const auto add = [&](std::int64_t Counts::* counter, std::uint32_t begin, std::uint32_t end) {
    if (begin >= end) return;
    ++(differences[begin].*counter);
    --(differences[end].*counter);
  };
  for (std::uint32_t vertex = 0; vertex < dag.size(); ++vertex) {
    add(&Counts::last_nodes, level_of[vertex], last_until[vertex]);
    add(&Counts::first_nodes, first_from[vertex], level_of[vertex]);
    for (const Link link : dag.preds(vertex))
      add(&Counts::edges, first_from[vertex], std::min(last_until[link.from], level_of[vertex]));
  }
  Counts at_cut;
  for (std::uint32_t i = 0; i + 1 < count; ++i) {
    at_cut.last_nodes += differences[i].last_nodes;
    at_cut.first_nodes += differences[i].first_nodes;
    at_cut.edges += differences[i].edges;
    if (at_cut.edges != at_cut.last_nodes * at_cut.first_nodes)
      levels[i].tied_to = std::max(levels[i].tied_to, i + 1);
  }
}

}  // namespace

bool rules_out_cuts(const Op& op) noexcept {
  return op.kind == NodeKind::wait || op.kind == NodeKind::wait_value || op.kind == NodeKind::prefetch ||
         op.device != Op::inherited_device;
}

std::vector<Slots> cut(const Subgraph& nodes, std::size_t size, Cuts cuts) {
  if (nodes.slots().empty()) return {};
  for (const std::uint32_t slot : nodes.slots()) check_cuts_allowed(nodes.graph(), slot);
  const Dag dag = nodes.dag();
  const std::vector<std::uint32_t> level_of = levels_of(dag);
  std::vector<Level> levels = measure_levels(nodes, dag, level_of);
  if (cuts == Cuts::add_no_order) tie_unordered_levels(dag, level_of, levels);

  // Afterwards, each level's `first` is where it ends.
  Slots ordered(dag.size());
  for (std::uint32_t vertex = 0; vertex < dag.size(); ++vertex)
    ordered[levels[level_of[vertex]].first++] = nodes.slots()[vertex];

  std::size_t left = 0;
  for (const Level& level : levels) left += level.weight;
  // A cut across several branches drains the device, so pieces between such cuts are larger to hide that
  // cost.
  const std::size_t wide_size = std::min(size, left) * 16 / 5;
  std::vector<Slots> groups;
  std::size_t start = 0;
  std::size_t weight = 0;
  std::uint32_t tied_to = 0;
  for (std::uint32_t i = 0; i < levels.size(); ++i) {
    weight += levels[i].weight;
    left -= levels[i].weight;
    tied_to = std::max(tied_to, levels[i].tied_to);
    if (left > 0) {
      const std::size_t wanted = levels[i].width == 1 && levels[i + 1].width == 1 ? size : wide_size;
      if (tied_to > i || weight < wanted || 2 * left < wanted) continue;
    }
    groups.emplace_back(ordered.data() + start, ordered.data() + levels[i].first);
    start = levels[i].first;
    weight = 0;
  }
  return groups;
}

std::vector<ResourcePtr> conditions_used_by(const Graph& graph, const Slots& slots) {
  std::vector<ResourcePtr> conditions;
  if (graph.conditions().empty()) return conditions;
  std::unordered_set<const Resource*> used;
  for (const std::uint32_t slot : slots) {
    if (slot != none)
      for_each_symbol(graph[slot], [&](const ResourcePtr& symbol) { used.insert(symbol.get()); });
  }
  std::ranges::copy_if(graph.conditions(), std::back_inserter(conditions),
                       [&](const ResourcePtr& condition) { return used.contains(condition.get()); });
  return conditions;
}

}  // namespace cudag::detail
