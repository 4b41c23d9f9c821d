#include "order/order_by_data.hpp"

#include <algorithm>
#include <deque>
#include <numeric>

#include "graph/live_node.hpp"
#include "order/byte_map.hpp"
#include "order/precedence.hpp"
#include "support/fail.hpp"

namespace cudag {
namespace detail {
namespace {

/// Two positions or two slots, the earlier first.
using Pair = std::pair<std::uint32_t, std::uint32_t>;

/// Puts each use of a graph buffer between its allocation and its free, whenever those were created.
class Lifetimes {
 public:
  /// Returns true for an allocation or a free, which needs no other edges.
  bool note(const Use& use) {
    if (use.symbol == nullptr || use.symbol->sort() != Resource::Sort::allocation) return false;
    uses_.emplace_back(use.symbol, use.position);
    if (use.end != UINTPTR_MAX) return false;
    Ends& ends = ends_[use.symbol];
    (use.kind() == NodeKind::alloc ? ends.alloc : ends.free) = use.position;
    return true;
  }

  void append_demands(std::vector<Pair>& demands) {
    for (const auto& [symbol, position] : uses_) {
      const auto [alloc, free] = ends_[symbol];
      if (alloc != none && alloc != position) demands.emplace_back(alloc, position);
      if (free != none && free != position) demands.emplace_back(position, free);
    }
  }

 private:
  struct Ends {
    std::uint32_t alloc = none;
    std::uint32_t free = none;
  };

  std::vector<std::pair<const Resource*, std::uint32_t>> uses_;
  std::unordered_map<const Resource*, Ends> ends_;
};

/// Finds the runs of nodes that come from one capture and do not form a plain chain. Returns, by position, a
/// number that identifies the node's run, or `none`.
std::vector<std::uint32_t> find_forked_captures(const Graph& graph, const NumberedGraph& numbered,
                                                std::span<const std::uint32_t> order) {
  std::vector<std::uint32_t> runs(order.size(), none);
  const auto capture_at = [&](std::uint32_t i) { return capture_of(graph[numbered.slots[order[i]]].op); };
  for (std::uint32_t first = 0, end = 0; first < order.size(); first = end) {
    const CaptureOwner* capture = capture_at(first);
    bool forks = false;
    for (end = first + 1; capture != nullptr && end < order.size() && capture_at(end) == capture; ++end) {
      forks = forks || std::ranges::none_of(numbered.dag.preds(order[end]), [&](Link link) {
                return link.from == order[end - 1] && link.kind != EdgeKind::launch_completion;
              });
    }
    for (std::uint32_t i = first; forks && i < end; ++i) runs[order[i]] = first;
  }
  return runs;
}

/// Finds the orderings that the data demands. For each byte it keeps the latest nodes that may touch the byte
/// concurrently, and the nodes that those follow. Every earlier use is ordered before these, and is dropped.
/// `History` gives the same answers but keeps every use: at 100,000 nodes, ordering with it takes up to 1.6
/// times as long and 1.4 times the memory.
class LastUses {
 public:
  /// Uses must come in the order for which `forked_captures` was found.
  explicit LastUses(std::vector<std::uint32_t> forked_captures)
      : captures_{std::move(forked_captures)},
        demanded_by_(captures_.size(), none),
        segments_{static_cast<std::uint32_t>(captures_.size())} {}

  /// Demands that `use` follow the last uses that conflict with it, and remembers it.
  void add(const Use& use, std::vector<Pair>& demands) {
    const auto [first, end] = segments_.segments_of(use);
    const bool alone = use.access == Access::write && captures_[use.position] == none;
    for (auto segment = first; segment != end;) {
      Segment& last = segment->second;
      if (last.latest == none || conflict(last.access, use.access)) start_over(last, use);
      for (auto cell = last.before; cell != none; cell = cells_[cell].next) {
        const std::uint32_t earlier = cells_[cell].position;
        if (earlier != use.position && std::exchange(demanded_by_[earlier], use.position) != use.position)
          demands.emplace_back(earlier, use.position);
      }
      if (last.latest == none || cells_[last.latest].position != use.position)
        prepend(use.position, last.latest);
      segment = alone && segment != first ? segments_.merge_back(segment) : std::next(segment);
    }
  }

  void clear() noexcept { segments_.clear(); }

 private:
  // Lists share their tails, so that splitting a segment copies nothing.
  struct Cell {
    std::uint32_t position;
    std::uint32_t next;
  };
  struct Segment {
    std::uint32_t before = none;
    std::uint32_t latest = none;
    /// The access of `latest`. The mixed accesses of a forked capture count as a write.
    Access access = Access::write;
  };

  void prepend(std::uint32_t position, std::uint32_t& list) {
    cells_.emplace_back(Cell{position, list});
    list = cells_.size() - 1;
  }

  /// Makes `use` follow the latest uses, apart from those of its own capture, which it joins.
  void start_over(Segment& last, const Use& use) {
    const std::uint32_t capture = captures_[use.position];
    const auto is_own = [&](std::uint32_t cell) {
      return capture != none && cell != none && captures_[cells_[cell].position] == capture;
    };
    if (!is_own(last.latest)) {
      last = {last.latest, none, use.access};
    } else if (std::exchange(last.access, Access::write) != Access::write) {
      for (auto cell = std::exchange(last.latest, none); cell != none; cell = cells_[cell].next)
        prepend(cells_[cell].position, is_own(cell) ? last.latest : last.before);
    }
  }

  std::vector<std::uint32_t> captures_;
  std::vector<std::uint32_t> demanded_by_;
  ByteMap<Segment> segments_;
  ChunkedVector<Cell> cells_;
};

/// Returns pairs of positions that together imply every ordering that the data needs, sorted by the second.
std::vector<Pair> find_demands(const Graph& graph, NumberedGraph& numbered) {
  Dag& dag = numbered.dag;
  dag.sort();
  // Forgetting the uses before a barrier could hide a contradiction, unless the edges follow creation order.
  const std::vector<bool> barriers =
      std::ranges::is_sorted(dag.order) ? find_barriers(dag) : std::vector<bool>(dag.size());
  std::vector<Pair> demands;
  std::vector<std::uint32_t> creation_order(dag.size());
  std::iota(creation_order.begin(), creation_order.end(), 0U);
  LastUses last_uses{find_forked_captures(graph, numbered, creation_order)};
  Lifetimes lifetimes;
  std::vector<Use> uses;
  for (std::uint32_t position = 0; position < dag.size(); ++position) {
    if (barriers[position]) last_uses.clear();
    uses.clear();
    append_uses(graph, numbered.slots[position], position, Purpose::ordering, uses);
    for (const Use& use : uses) {
      if (!lifetimes.note(use) && !barriers[position]) last_uses.add(use, demands);
    }
  }
  const auto in_order = std::ssize(demands);
  lifetimes.append_demands(demands);
  if (std::ssize(demands) > in_order) std::ranges::sort(demands, {}, &Pair::second);
  return demands;
}

[[noreturn]] void refuse_contradiction(const Graph& graph, const NumberedGraph& numbered,
                                       std::span<const Pair> demands) {
  Topology trial = graph.topology();
  for (const auto& [first, second] : demands) {
    const std::uint32_t from = numbered.slots[first];
    const std::uint32_t to = numbered.slots[second];
    if (trial.find(from, to) != none || trial.add(from, to, EdgeKind::full, 1)) continue;
    fail(Errc::cycle, "cannot order by data: ", graph.label(from), " must come before ", graph.label(to),
         ", since they touch the same bytes, but the edges put it after. Remove the edge that runs against "
         "creation order, or create the nodes in the order in which they should run");
  }
  fail(Errc::cycle, "cannot order by data: the edges contradict creation order");
}

/// Returns a sorted `Dag` in which each list has the graph's edges, followed by the demanded ones.
Dag with_demands(const Graph& graph, const NumberedGraph& numbered, std::span<const Pair> demands) {
  Dag all;
  all.links.reserve(numbered.dag.links.size() + demands.size());
  auto demand = demands.begin();
  for (std::uint32_t position = 0; position < numbered.dag.size(); ++position) {
    for (const Link link : numbered.dag.preds(position)) all.links.push_back(link);
    for (; demand != demands.end() && demand->second == position; ++demand)
      all.links.push_back({demand->first});
    all.close_vertex();
  }
  try {
    all.sort();
  } catch (const Error&) {
    refuse_contradiction(graph, numbered, demands);
  }
  return all;
}

/// Demands that each node with unknown accesses be ordered against all others as `order` has them. That is a
/// topological order, so the demands close no cycle. Returns whether there is such a node.
bool append_unknown_demands(const Graph& graph, const NumberedGraph& numbered,
                            std::span<const std::uint32_t> order, std::vector<Pair>& demands) {
  std::vector<bool> unknown(order.size());
  for (const std::uint32_t position : order)
    unknown[position] = may_hide_accesses(graph[numbered.slots[position]]);
  if (std::ranges::count(unknown, true) == 0) return false;
  // Such a node acts as the writer of a byte that all others read.
  LastUses last_uses{find_forked_captures(graph, numbered, order)};
  for (const std::uint32_t position : order) {
    last_uses.add(
        {.end = 1, .position = position, .access = unknown[position] ? Access::write : Access::read},
        demands);
  }
  std::ranges::sort(demands, {}, &Pair::second);
  return true;
}

/// The demanded edges, by slot, that no other edges imply.
std::vector<Pair> missing_edges(const Graph& graph, UnknownAccesses unknown) {
  NumberedGraph numbered{graph};
  std::vector<Pair> demands = find_demands(graph, numbered);
  Dag all = with_demands(graph, numbered, demands);
  if (unknown == UnknownAccesses::ordered && append_unknown_demands(graph, numbered, all.order, demands))
    all = with_demands(graph, numbered, demands);
  Precedence precedence{all.size()};
  std::vector<Pair> missing;
  std::vector<std::uint32_t> ranks;
  for (const std::uint32_t position : all.order) {
    const std::span<const Link> existing = numbered.dag.preds(position);
    for (const Link link : existing) precedence.link(all.rank[link.from], link.kind);
    ranks.clear();
    for (const Link link : all.preds(position).subspan(existing.size())) ranks.push_back(all.rank[link.from]);
    // Only an edge from a later node can imply one from an earlier node.
    std::ranges::sort(ranks, std::greater{});
    const auto first_new = std::ssize(missing);
    for (const std::uint32_t rank : ranks) {
      if (precedence.precedes(rank)) continue;
      precedence.link(rank, EdgeKind::full);
      missing.emplace_back(numbered.slots[all.order[rank]], numbered.slots[position]);
    }
    std::reverse(missing.begin() + first_new, missing.end());
    precedence.close();
  }
  return missing;
}

struct Addition {
  Graph* graph;
  std::vector<Pair> edges;
};

void plan_additions(Graph& graph, UnknownAccesses unknown, std::vector<Addition>& additions) {
  additions.push_back({&graph, missing_edges(graph, unknown)});
  if (graph.total_size() == graph.nodes().size) return;
  graph.for_each_node([&](std::uint32_t, const NodeRecord& record) {
    for (const GraphPtr& body : record.bodies()) plan_additions(*body, unknown, additions);
  });
}

}  // namespace

void order_by_data(Graph& top, UnknownAccesses unknown) {
  top.check_valid();
  std::vector<Addition> additions;
  plan_additions(top, unknown, additions);

  std::deque<Graph::Undo> undos;
  std::vector<std::pair<Graph*, std::uint32_t>> too_weak;
  for (const auto& [graph, edges] : additions) {
    undos.emplace_back(*graph);
    for (const auto& [from, to] : edges) {
      if (!graph->connect(from, to)) too_weak.emplace_back(graph, graph->topology().find(from, to));
    }
  }
  for (Graph::Undo& undo : undos) undo.keep();
  for (const auto& [graph, edge] : too_weak) graph->set_edge_kind(edge, EdgeKind::full);
}

}  // namespace detail

void GraphDef::order_by_data() const { detail::order_by_data(*graph_, detail::UnknownAccesses::ordered); }

}  // namespace cudag
