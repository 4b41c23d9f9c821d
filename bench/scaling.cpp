// Work on the host whose cost must be in proportion to its size. Each case runs at a size and at a tenth of
// it.
#include <malloc.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cudag/cudag.hpp>
#include <random>

#include "harness.hpp"

namespace bench {
namespace {

using namespace cudag;

/// Sets up, times `n` of something as "host", and checks the result.
using Case = void (*)(Laps& laps, std::size_t n);

std::vector<Node> empty_nodes(const GraphDef& graph, std::size_t n) {
  std::vector<Node> nodes(n);
  for (Node& node : nodes) node = graph.join();
  return nodes;
}

std::vector<Node> empty_chain(const GraphDef& graph, std::size_t n) {
  std::vector<Node> nodes = empty_nodes(graph, n);
  for (std::size_t i = 1; i < n; ++i) nodes[i - 1] >> nodes[i];
  return nodes;
}

Node insert_between(const Node& before, const Node& after) {
  Node node = before.graph().join();
  before >> node >> after;
  before.succ().erase(after);
  return node;
}

/// Each new node becomes one end of the next insertion: `0` the earlier, and `1` the later.
template <std::size_t End>
void insert_at_one_place(Laps& laps, std::size_t n) {
  const GraphDef graph;
  const std::vector<Node> nodes = empty_chain(graph, n);
  std::array ends{nodes[n / 2 - 1], nodes[n / 2]};
  laps.time("host", [&] {
    for (std::size_t i = 0; i < n; ++i) ends[End] = insert_between(ends[0], ends[1]);
  });
  require(graph.edges().size() == 2 * n - 1, "the graph is still a chain");
}

void insert_at_random_places(Laps& laps, std::size_t n) {
  const GraphDef graph;
  const std::vector<Node> nodes = empty_chain(graph, n);
  std::minstd_rand random{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp): each run does the same work.
  laps.time("host", [&] {
    for (std::size_t i = 0; i < n; ++i) {
      const Node& before = nodes[random() % (n - 1)];
      insert_between(before, *before.succ().begin());
    }
  });
  require(graph.edges().size() == 2 * n - 1, "the graph is still a chain");
}

void join_against_creation(Laps& laps, std::size_t n) {
  const GraphDef graph;
  const std::vector<Node> nodes = empty_nodes(graph, n);
  std::minstd_rand random{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp): each run does the same work.
  std::size_t added = 0;
  laps.time("host", [&] {
    for (std::size_t i = 0; i < 4 * n; ++i) {
      const std::size_t to = random() % n;
      const std::size_t from = to + 1 + random() % 20;
      added += from < n && nodes[from].succ().insert(nodes[to]) ? 1 : 0;
    }
  });
  require(graph.edges().size() == added, "every edge is added");
}

/// As a training step keeps its activations.
void keep_buffers_alive(Laps& laps, std::size_t n) {
  const GraphDef graph;
  std::vector<GraphBuffer<unsigned>> buffers;
  Flow flow;
  while (buffers.size() < n) {
    const GraphBuffer<unsigned>& buffer = buffers.emplace_back(graph.allocate<unsigned>(1));
    flow = flow >> buffer.node() >> graph.fill(buffer, 1U);
  }
  for (; !buffers.empty(); buffers.pop_back())
    flow = flow >> graph.fill(buffers.back(), 2U) >> graph.deallocate(buffers.back());
  GraphExec exec{Host{}};
  laps.time("host", [&] { require(exec.update(graph).nodes_changed == 4 * n, "every node is lowered"); });
}

void find_counterparts(Laps& laps, std::size_t n) {
  const GraphDef graph;
  const GraphDef part;
  part.join();
  std::vector<Node> nodes(n);
  for (Node& node : nodes) node = graph.embed(part).body().nodes().front();
  const GraphDef copy = graph.clone();
  laps.time("host", [&] {
    for (const Node& node : nodes) require(copy.counterpart(node) != node, "a counterpart is another node");
  });
}

void prepend_to_flow(Laps& laps, std::size_t n) {
  const GraphDef graph;
  const std::vector<Node> nodes = empty_nodes(graph, n);
  Flow flow;
  laps.time("host", [&] {
    for (const Node& node : nodes) flow = node | flow;
  });
  require(flow.heads().size() == n, "the flow has every node");
}

void declare_uses(Laps& laps, std::size_t n) {
  const GraphDef graph;
  const Buffer<unsigned> cells{Host{}, n};
  const Node user = graph.join();
  laps.time("host", [&] {
    for (std::size_t i = 0; i < n; ++i) user.uses(cells.slice(i, 1));
  });
  graph.fill(cells.slice(n - 1, 1), 0U);
  require(graph.hazards().size() == 1, "the last use is known");
}

void find_names(Laps& laps, std::size_t n) {
  const GraphDef graph;
  const std::vector<Node> nodes = empty_nodes(graph, n);
  for (std::size_t i = 0; i < n; ++i) nodes[i].named(std::to_string(i));
  laps.time("host", [&] {
    for (std::size_t i = 0; i < n; ++i) require(graph.find(std::to_string(i)) == nodes[i], "each is found");
  });
}

void destroy_execs_of_one_param(Laps& laps, std::size_t n) {
  const GraphDef graph;
  graph.fill(Buffer<unsigned>{Host{}, 1}, Param{1U});
  std::vector<GraphExec> execs;
  while (execs.size() < n) execs.push_back(graph.instantiate(Host{}));
  laps.time("host", [&] { execs.clear(); });
}

/// Each update displaces a buffer that a launch in the blocked stream takes, and each `sync` of the other
/// stream releases what it can.
void release_behind_blocked_stream(Laps& laps, std::size_t n) {
  const Stream blocked{Host{}};
  const Stream other{Host{}};
  std::atomic<bool> open{false};
  const GraphDef gate;
  gate.host([&open] { open.wait(false); });
  GraphExec gate_exec = gate.instantiate(Host{});
  const std::array buffers{Buffer<unsigned>{Host{}, {0U}}, Buffer<unsigned>{Host{}, {0U}}};
  const GraphDef graph;
  const KernelNode node = graph.for_each(1, [](std::size_t, unsigned* count) { ++*count; }, buffers[1]);
  GraphExec exec = graph.instantiate(Host{});
  const Event passed = other.record();
  passed.sync();
  gate_exec.launch(blocked);
  laps.time("host", [&] {
    for (std::size_t i = 0; i < n; ++i) {
      node.set_arg(0, buffers[i % 2]);
      exec.launch(graph, blocked);
      passed.sync();
    }
  });
  open = true;
  open.notify_all();
  blocked.sync();
  require(buffers[0].to_vector()[0] + buffers[1].to_vector()[0] == n, "every launch runs");
}

/// The allocator keeps a small case's pages and returns a large one's, so both start from a trimmed heap.
Contest::Step at_size(Case work, std::size_t n) {
  return [=](Laps& laps) {
    malloc_trim(0);
    work(laps, n);
  };
}

const Suite suite{[](const Options& options) {
  constexpr std::array<std::pair<const char*, Case>, 11> cases{{
      {"insert_forwards", insert_at_one_place<0>},
      {"insert_backwards", insert_at_one_place<1>},
      {"insert_anywhere", insert_at_random_places},
      {"against_creation", join_against_creation},
      {"graph_buffers", keep_buffers_alive},
      {"counterpart", find_counterparts},
      {"prepend", prepend_to_flow},
      {"uses", declare_uses},
      {"find", find_names},
      {"shared_param", destroy_execs_of_one_param},
      {"blocked_stream", release_behind_blocked_stream},
  }};
  const std::size_t tenth = std::ranges::min(options.sizes);
  for (const auto& [name, work] : cases) {
    add("scaling/" + std::string{name} + '/' + std::to_string(10 * tenth), Needs::cpu,
        [tenth, work = work](Contest& contest) {
          contest.enter("large", at_size(work, 10 * tenth));
          contest.enter("small", at_size(work, tenth));
          contest.run();
        });
  }
}};

}  // namespace
}  // namespace bench
