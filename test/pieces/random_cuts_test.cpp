// The pieces of an exec in pieces, which no public call shows, must add no order to a node that may meet
// others.

#include <cudag/cudag.hpp>
#include <map>
#include <random>

#include "backends/backends.hpp"
#include "exec/updater.hpp"
#include "support/environment.hpp"
#include "support/test.hpp"

using namespace cudag;

namespace {

struct Idle {
  void operator()(std::size_t /*i*/, int* /*data*/) const {}
};

class CutGraph {
 public:
  /// Makes fully connected layers.
  CutGraph(std::size_t layers, std::size_t width, bool meets) {
    for (std::size_t i = 0; i < layers * width; ++i) {
      add(i, meets);
      for (std::size_t from = 0; i >= width && from < width; ++from)
        nodes[i - i % width - width + from] >> nodes[i];
    }
  }

  /// `nodes` stays in a topological order.
  KernelNode add(std::size_t at, bool meets) {
    const KernelNode node = graph.for_each(1, Idle{}, reads(cell_));
    nodes.insert(nodes.begin() + static_cast<std::ptrdiff_t>(at), node);
    if (meets) let_meet(node);
    return node;
  }

  void let_meet(const KernelNode& node) {
    meeting.insert(node);
    meeting.size() % 2 == 0 ? node.set_arg(0, cell_.data()) : node.set_arg(0, concurrent(cell_));
  }

  void insert_after(std::size_t at, bool meets) {
    const KernelNode node = add(at + 1, meets);
    node.succ().assign(NodeSet{nodes[at].succ()});
    nodes[at].succ().assign(NodeSet{node});
  }

  void become_clone() {
    const GraphDef copy = graph.clone();
    NodeSet counterparts;
    for (KernelNode& node : nodes) {
      if (meeting.contains(node)) counterparts.insert(copy.counterpart(node));
      node = copy.counterpart(node);
    }
    meeting = counterparts;
    graph = copy;
  }

  Route update() {
    return updater_.update(*detail::Internals::graph(graph), detail::MayInstantiate::yes).route;
  }
  [[nodiscard]] std::size_t pieces() const { return updater_.programs().size(); }

  /// The number of pairs in different pieces that no path orders, and of which a node may meet others.
  [[nodiscard]] int added_orders() const {
    std::map<std::uint32_t, std::size_t> piece_of_slot;
    for (std::size_t piece = 0; piece < pieces(); ++piece) {
      for (const detail::NodeId id : updater_.programs()[piece]->bodies[0].source.ids) {
        if (id.generation != detail::none) piece_of_slot[id.slot] = piece;
      }
    }
    const auto piece_of = [&](const Node& node) {
      return piece_of_slot.at(detail::Internals::id(node).slot);
    };
    std::map<Node, std::uint32_t> index;
    std::vector<std::vector<char>> ancestors(nodes.size(), std::vector<char>(nodes.size()));
    int added = 0;
    for (std::uint32_t to = 0; to < nodes.size(); ++to) {
      index[nodes[to]] = to;
      for (const Node& pred : nodes[to].pred()) {
        const std::uint32_t from = index.at(pred);
        ancestors[to][from] = 1;
        for (std::size_t i = 0; i < from; ++i) ancestors[to][i] |= ancestors[from][i];
      }
      for (std::size_t from = 0; from < to; ++from) {
        if (ancestors[to][from] == 0 && piece_of(nodes[from]) != piece_of(nodes[to]) &&
            (meeting.contains(nodes[from]) || meeting.contains(nodes[to])))
          ++added;
      }
    }
    return added;
  }

  GraphDef graph;
  std::vector<KernelNode> nodes;
  NodeSet meeting;

 private:
  Buffer<int> cell_{Host{}, 1};
  std::unique_ptr<detail::Backend> backend_ = detail::make_host_backend({});
  detail::Updater updater_{*backend_, 8, nullptr, {Reshaping::expected, 4}};
};

}  // namespace

TEST_CASE("chains and fully connected layers are cut whatever they access, and take insertions locally") {
  CutGraph exec{30, GENERATE(1U, 3U), true};
  exec.update();
  CHECK(exec.pieces() > 4);
  for (std::size_t at = exec.nodes.size(); at-- > 0;) {
    exec.insert_after(at, true);
    CHECK(exec.update() != Route::rebuilt);
    CHECK(exec.added_orders() == 0);
  }
}

TEST_CASE("a graph with known accesses is cut across its branches") {
  CutGraph exec{40, 1, false};
  exec.add(0, false);
  exec.update();
  CHECK(exec.pieces() > 4);
  exec.let_meet(exec.nodes[0]);
  exec.update();
  CHECK(exec.pieces() == 1);
}

TEST_CASE("no edit makes a cut add order to a node with unknown or concurrent accesses", "[random]") {
  const unsigned first = test::number_from_environment("CUDAG_RANDOM_SEED").value_or(1);
  const unsigned count = test::number_from_environment("CUDAG_RANDOM_COUNT").value_or(100);
  for (unsigned seed = first; seed - first < count; ++seed) {
    std::mt19937 random{seed};
    const auto below = [&](std::size_t limit) { return random() % limit; };
    CutGraph exec{24, 1 + seed % 2, seed % 3 != 0};
    for (int exec_node = 0; exec_node < 12; ++exec_node) {
      INFO("CUDAG_RANDOM_SEED=" << seed << ", step " << exec_node);
      exec.update();
      REQUIRE(exec.added_orders() == 0);
      for (std::size_t edits = 1 + below(2); edits > 0; --edits) {
        const std::size_t at = 1 + below(exec.nodes.size() - 2);
        const KernelNode node = exec.nodes[at];
        const std::size_t what = below(10);
        if (what <= 1) exec.insert_after(at, false);
        if (what == 2) exec.nodes[at - 1] >> exec.add(at, false) >> exec.nodes[at + 2];
        if (what == 3) below(2) == 0 ? node >> exec.add(at + 1, false) : exec.add(at, false) >> node;
        if (what == 4 && !node.pred().empty()) node.pred().erase(node.pred().front());
        if (what == 5) exec.let_meet(node);
        if (what == 6) exec.become_clone();
        if (what < 7 || exec.nodes.size() < 8) continue;
        what == 7 ? node.destroy() : node.bypass();
        exec.nodes.erase(exec.nodes.begin() + static_cast<std::ptrdiff_t>(at));
      }
    }
  }
}
