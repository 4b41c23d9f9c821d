#include "graph/algorithms.hpp"

#include <algorithm>
#include <boost/graph/breadth_first_search.hpp>
#include <boost/graph/compressed_sparse_row_graph.hpp>
#include <boost/graph/topological_sort.hpp>
#include <boost/iterator/iterator_facade.hpp>
#include <unordered_map>

#include "graph/topology.hpp"
#include "support/fail.hpp"

namespace cudag::detail {
namespace {

/// A topology, or its reverse, as a graph on which Boost's searches run in place.
struct Directed {
  using vertex_descriptor = std::uint32_t;
  using edge_descriptor = std::uint32_t;
  using directed_category = boost::directed_tag;
  using edge_parallel_category = boost::disallow_parallel_edge_tag;
  using traversal_category = boost::incidence_graph_tag;
  using degree_size_type = std::uint32_t;

  struct out_edge_iterator : boost::iterator_facade<out_edge_iterator, std::uint32_t,
                                                    boost::forward_traversal_tag, std::uint32_t> {
    void increment() { at = (graph->forward ? graph->edge(at).out : graph->edge(at).in).next; }
    [[nodiscard]] bool equal(const out_edge_iterator& other) const { return at == other.at; }
    [[nodiscard]] std::uint32_t dereference() const { return at; }

    const Directed* graph = nullptr;
    std::uint32_t at = none;
  };

  [[nodiscard]] const EdgeRecord& edge(std::uint32_t index) const { return topology.edge(index); }
  [[nodiscard]] const List& out(std::uint32_t slot) const {
    return forward ? topology.out(slot) : topology.in(slot);
  }

  friend std::pair<out_edge_iterator, out_edge_iterator> out_edges(std::uint32_t slot, const Directed& g) {
    return {{{}, &g, g.out(slot).head}, {}};
  }
  [[maybe_unused]] friend std::uint32_t out_degree(std::uint32_t slot, const Directed& g) {
    return g.out(slot).size;
  }
  friend std::uint32_t source(std::uint32_t e, const Directed& g) {
    return g.forward ? g.edge(e).from : g.edge(e).to;
  }
  friend std::uint32_t target(std::uint32_t e, const Directed& g) {
    return g.forward ? g.edge(e).to : g.edge(e).from;
  }

  const Topology& topology;
  bool forward;
};

/// The slots that a search has yet to visit: a queue, which keeps those it has given out, or a stack.
/// With a `goal`, the ranks keep the search to the slots that lie before it, and the search ends there.
struct Frontier {
  void push(std::uint32_t slot) {
    if (goal != none && topology.rank(slot) > topology.rank(goal)) return;
    found = found || slot == goal;
    slots.push_back(slot);
  }
  void pop() { stack ? slots.pop_back() : void(++next); }
  [[nodiscard]] std::uint32_t top() const { return stack ? slots.back() : slots[next]; }
  [[nodiscard]] bool empty() const { return found || next == slots.size(); }

  const Topology& topology;
  std::uint32_t goal = none;
  bool stack = false;
  std::vector<std::uint32_t> slots{};
  std::size_t next = 0;
  bool found = false;
};

template <class Visitor>
void visit_from(std::uint32_t start, Along along, Frontier& frontier, Visitor visitor) {
  // The colours are in a hash map, so that a search costs only as much as the part that it visits.
  std::unordered_map<std::uint32_t, boost::default_color_type> colours;
  boost::breadth_first_visit(Directed{frontier.topology, along == Along::successors}, start, frontier,
                             boost::make_bfs_visitor(visitor), boost::make_assoc_property_map(colours));
}

}  // namespace

std::vector<std::uint32_t> reached_from(const Topology& topology, std::uint32_t start, Along along) {
  Frontier frontier{topology};
  visit_from(start, along, frontier, boost::null_visitor{});
  return {frontier.slots.begin() + 1, frontier.slots.end()};
}

bool leads_to(const Topology& topology, std::uint32_t from, std::uint32_t to) {
  // Any path will do, and in a wide graph a depth-first search finds one without visiting every
  // layer in full.
  Frontier frontier{.topology = topology, .goal = to, .stack = true};
  visit_from(from, Along::successors, frontier, boost::null_visitor{});
  return frontier.found && from != to;
}

std::vector<std::uint32_t> shortest_path(const Topology& topology, std::uint32_t from, std::uint32_t to) {
  std::unordered_map<std::uint32_t, std::uint32_t> came_from;
  Frontier frontier{topology, to};
  visit_from(from, Along::successors, frontier,
             boost::record_predecessors(boost::make_assoc_property_map(came_from), boost::on_tree_edge{}));
  std::vector<std::uint32_t> path{to};
  while (path.back() != from) path.push_back(came_from[path.back()]);
  std::ranges::reverse(path);
  return path;
}

std::vector<std::uint32_t> sort_topologically(std::uint32_t count,
                                              std::vector<std::pair<std::uint32_t, std::uint32_t>> edges) {
  // Boost lists each vertex after all that it reaches, so the edges go in reversed.
  for (auto& [from, to] : edges) std::swap(from, to);
  if (!std::ranges::is_sorted(edges)) std::ranges::sort(edges);
  using Reversed = boost::compressed_sparse_row_graph<boost::directedS, boost::no_property,
                                                      boost::no_property, boost::no_property, std::uint32_t>;
  const Reversed reversed{boost::edges_are_sorted, edges.begin(), edges.end(), count};
  std::vector<boost::default_color_type> colours(count);
  std::vector<std::uint32_t> order;
  order.reserve(count);
  try {
    boost::topological_sort(reversed, std::back_inserter(order), boost::color_map(colours.data()));
  } catch (const boost::not_a_dag&) {
    fail(Errc::cycle, "the graph has a cycle");
  }
  return order;
}

}  // namespace cudag::detail
