#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/breadth_first_search.hpp>
#include <boost/graph/dag_shortest_paths.hpp>
#include <boost/graph/graph_concepts.hpp>
#include <boost/graph/topological_sort.hpp>
#include <boost/property_map/function_property_map.hpp>
#include <cudag/boost_graph.hpp>
#include <cudag/range_v3.hpp>
#include <range/v3/range/conversion.hpp>
#include <range/v3/view/concat.hpp>
#include <range/v3/view/filter.hpp>
#include <range/v3/view/transform.hpp>
#include <ranges>

#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

BOOST_CONCEPT_ASSERT((boost::BidirectionalGraphConcept<GraphDef>));
BOOST_CONCEPT_ASSERT((boost::VertexAndEdgeListGraphConcept<GraphDef>));
BOOST_CONCEPT_ASSERT((boost::AdjacencyGraphConcept<GraphDef>));
BOOST_CONCEPT_ASSERT((boost::AdjacencyMatrixConcept<GraphDef>));
BOOST_CONCEPT_ASSERT((boost::ReadablePropertyGraphConcept<GraphDef, Node, boost::vertex_index_t>));
BOOST_CONCEPT_ASSERT((boost::PropertyGraphConcept<GraphDef, Node, boost::vertex_name_t>));

namespace {

/// a >> (b | c) >> d and c >> e >> d, made out of order and with free slots among them.
struct Kite {
  Kite() {
    a >> (b | c) >> d;
    c >> e >> d;
    gone >> a;
    gone.destroy();
    also_gone.destroy();
  }

  GraphDef g;
  Node gone = g.join();
  Node d = g.join().named("d");
  Node a = g.join().named("a");
  Node also_gone = g.join();
  Node b = g.join().named("b");
  Node c = g.join().named("c");
  Node e = g.join().named("e");
};

bool follows_edges(const GraphDef& g, const std::vector<Node>& order) {
  return order.size() == g.size() && std::ranges::all_of(g.edges(), [&](const Edge& edge) {
           return std::ranges::find(order, edge.from) < std::ranges::find(order, edge.to);
         });
}

}  // namespace

TEST_CASE_METHOD(Kite, "Boost sees the nodes, edges, indices and names in place") {
  CHECK(boost::num_vertices(g) == 5);
  CHECK(num_edges(g) == 6);
  CHECK(degree(c, g) == 3);
  CHECK(*in_edges(e, g).first == Edge{c, e});
  CHECK(*adjacent_vertices(a, g).first == b);
  CHECK(edge(a, b, g).second);
  CHECK_FALSE(edge(b, a, g).second);
  put(boost::vertex_name, g, b, "renamed");
  CHECK(get(boost::vertex_name, g, b) == "renamed");

  const auto indices = [&] {
    std::vector<std::size_t> all;
    for (const Node& node : g.nodes()) all.push_back(get(boost::vertex_index, g, node));
    std::ranges::sort(all);
    return all;
  };
  CHECK(indices() == std::vector<std::size_t>{0, 1, 2, 3, 4});
  a.destroy();
  CHECK(indices() == std::vector<std::size_t>{0, 1, 2, 3});
  b.destroy();
  g.join();
  CHECK(indices() == std::vector<std::size_t>{0, 1, 2, 3});
}

TEST_CASE_METHOD(Kite, "Boost's algorithms run on a graph that has lost nodes") {
  // [snippet: boost-sort]
  std::vector<Node> last_first;
  boost::topological_sort(g, std::back_inserter(last_first));
  // [end]
  CHECK(follows_edges(g, {last_first.rbegin(), last_first.rend()}));

  const auto index = get(boost::vertex_index, g);
  std::vector<int> distances(g.size());
  const auto distance = boost::make_iterator_property_map(distances.begin(), index);
  boost::breadth_first_search(
      g, a,
      boost::visitor(boost::make_bfs_visitor(boost::record_distances(distance, boost::on_tree_edge{}))));
  CHECK(distance[d] == 2);

  const auto weight = boost::make_function_property_map<Edge>(
      [&](const Edge& link) { return link.to == d && link.from != e ? 10 : 1; });
  boost::dag_shortest_paths(g, a, boost::weight_map(weight).distance_map(distance));
  CHECK(distance[d] == 3);
}

TEST_CASE("a Boost graph becomes a GraphDef") {
  const std::vector<std::pair<int, int>> links{{2, 1}, {2, 0}, {1, 0}, {1, 0}};
  boost::adjacency_list<> shape{links.begin(), links.end(), 3};
  std::vector<std::size_t> ran;
  // [snippet: from-boost]
  GraphDef g = from_boost(shape, [&](const GraphDef& graph, std::size_t vertex) {
    return graph.host([&ran, vertex] { ran.push_back(vertex); });
  });
  // [end]
  CHECK(g.edges().size() == 3);
  run(g);
  CHECK(ran == std::vector<std::size_t>{2, 1, 0});

  const auto two_nodes = [](const GraphDef& graph, const auto& /*vertex*/) {
    return graph.join() >> graph.join();
  };
  CHECK(from_boost(g, two_nodes).edges().size() == 6);
  add_edge(0, 2, shape);
  check_refused(Errc::cycle, {"cycle"}, [&] { return from_boost(shape, two_nodes); });

  const std::vector<std::pair<int, int>> ring{{0, 1}, {1, 2}, {2, 0}};
  const boost::adjacency_list<boost::vecS, boost::vecS, boost::undirectedS> undirected{ring.begin(),
                                                                                       ring.end(), 3};
  CHECK(from_boost(undirected, two_nodes).edges().size() == 6);
}

TEST_CASE_METHOD(Kite, "nodes, edges and neighbours work in pipelines") {
  const auto name = [](const Node& node) { return node.name(); };
  const auto joins = [](const Node& node) { return node.pred().size() > 1; };
  const auto joined = [](auto&& names) {
    std::string all;
    for (const std::string& part : names) all += part;
    return all;
  };
  CHECK(joined(g.nodes() | std::views::filter(joins) | std::views::transform(name)) == "d");
  CHECK(joined(g.edges() | std::views::transform([](const Edge& link) { return link.to.name(); })) ==
        "bcdded");
  CHECK(joined(a.succ() | std::views::transform(name)) == "bc");
  CHECK(joined(d.pred() | std::views::drop(1) | std::views::transform(name)) == "ce");
  CHECK(joined(g.nodes() | ranges::views::filter(joins) | ranges::views::transform(name)) == "d");
  CHECK((g.edges() | ranges::to<std::vector>()).size() == 6);
  CHECK(joined(ranges::views::concat(c.pred(), c.succ()) | ranges::views::transform(name)) == "ade");
}

TEST_CASE_METHOD(Kite, "order, roots, leaves and reachability need no Boost") {
  CHECK(follows_edges(g, topological_order(g)));
  CHECK(roots(g) == NodeSet{a});
  CHECK(leaves(g) == NodeSet{d});
  CHECK(ancestors(e) == NodeSet{a, c});
  CHECK(descendants(c) == NodeSet{d, e});
  for (const Node& from : g.nodes()) {
    for (const Node& to : g.nodes()) CHECK(reaches(from, to) == descendants(from).contains(to));
  }
  CHECK(topological_order(GraphDef{}).empty());
  check_refused(Errc::destroyed_node, {}, [&] { return reaches(gone, a); });
  check_refused(Errc::destroyed_node, {}, [&] { return ancestors(gone); });
  check_refused(Errc::foreign_node, {"\"a\""}, [&] { return reaches(a, GraphDef{}.join()); });
}
