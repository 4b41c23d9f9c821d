#include <algorithm>
#include <deque>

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

/// The last node that wrote each byte, and those that have read it since. All that came earlier is
/// ordered before those, so nothing else is kept. `History` gives the same answers, but keeps every use: at
/// 100,000 nodes, ordering with it takes up to 1.6 times as long and 1.4 times the memory.
class LastUses {
 public:
  explicit LastUses(std::uint32_t nodes) : segments_{nodes} {}

  /// Calls `follow` with the position of each last use that conflicts with `use`, which it then remembers.
  template <class F>
  void add(const Use& use, const F& follow) {
    const auto [first, end] = segments_.segments_of(use);
    for (auto segment = first; segment != end;) {
      auto& [writer, readers] = segment->second;
      if (writer != none) follow(writer);
      if (use.writes) {
        for (auto cell = readers; cell != none; cell = cells_[cell].next) follow(cells_[cell].reader);
        segment->second = {use.position, none};
      } else if (readers == none || cells_[readers].reader != use.position) {
        cells_.emplace_back(Cell{use.position, readers});
        readers = cells_.size() - 1;
      }
      segment = use.writes && segment != first ? segments_.merge_back(segment) : std::next(segment);
    }
  }

  void clear() noexcept { segments_.clear(); }

 private:
  // Lists share their tails, so that splitting a segment copies nothing.
  struct Cell {
    std::uint32_t reader;
    std::uint32_t next;
  };
  struct Segment {
    std::uint32_t writer = none;
    std::uint32_t readers = none;
  };

  ByteMap<Segment> segments_;
  ChunkedVector<Cell> cells_;
};

/// Orderings that together imply all that the data asks for, sorted by their later ends.
std::vector<Pair> find_demands(const Graph& graph, NumberedGraph& numbered) {
  Dag& dag = numbered.dag;
  dag.sort();
  // A barrier hides a contradiction unless the edges agree with creation order.
  const std::vector<bool> barriers =
      std::ranges::is_sorted(dag.order) ? find_barriers(dag) : std::vector<bool>(dag.size());
  std::vector<Pair> demands;
  std::vector<std::uint32_t> demanded_by(dag.size(), none);
  LastUses last_uses{dag.size()};
  Lifetimes lifetimes;
  std::vector<Use> uses;
  for (std::uint32_t position = 0; position < dag.size(); ++position) {
    const auto follow = [&](std::uint32_t earlier) {
      if (earlier != position && std::exchange(demanded_by[earlier], position) != position) {
        demands.emplace_back(earlier, position);
      }
    };
    if (barriers[position]) last_uses.clear();
    uses.clear();
    append_uses(graph, numbered.slots[position], position, Purpose::ordering, uses);
    for (const Use& use : uses) {
      if (!lifetimes.note(use) && !barriers[position]) last_uses.add(use, follow);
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

/// The graph's edges and, after them in each list, the demanded ones. It is sorted.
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

/// The demanded edges, by slot, that no other edges imply.
std::vector<Pair> missing_edges(const Graph& graph) {
  NumberedGraph numbered{graph};
  const Dag all = with_demands(graph, numbered, find_demands(graph, numbered));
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

void plan_additions(Graph& graph, std::vector<Addition>& additions) {
  additions.push_back({&graph, missing_edges(graph)});
  if (graph.total_size() == graph.nodes().size) return;
  graph.for_each_node([&](std::uint32_t, const NodeRecord& record) {
    for (const GraphPtr& body : record.bodies()) plan_additions(*body, additions);
  });
}

}  // namespace
}  // namespace detail

void GraphDef::order_by_data() const {
  graph_->check_valid();
  std::vector<detail::Addition> additions;
  detail::plan_additions(*graph_, additions);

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

}  // namespace cudag
