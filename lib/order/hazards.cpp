#include "order/hazards.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "graph/live_node.hpp"
#include "graph/symbols.hpp"
#include "order/history.hpp"
#include "order/precedence.hpp"
#include "order/start_points.hpp"
#include "order/uses.hpp"
#include "support/fail.hpp"

namespace cudag {
namespace detail {
namespace {

/// Two uses, the first by the node that was created earlier.
using Conflict = std::pair<Use, Use>;
enum class Wanted : unsigned char { any, all };

bool bounds_lifetime(const Use& use) noexcept {
  return use.kind() == NodeKind::alloc || use.kind() == NodeKind::free;
}

/// Finds one conflict for each pair of the graph's own nodes that conflict and are not ordered.
std::vector<Conflict> find_conflicts(const Graph& graph, const NumberedGraph& numbered,
                                     const std::vector<bool>& barriers, Wanted wanted,
                                     std::span<const Parity> passes) {
  if (proves_by_start_points(graph, numbered, barriers, passes)) return {};
  const Dag& dag = numbered.dag;
  Precedence precedence{dag.size()};
  std::vector<Conflict> conflicts;
  std::vector<std::uint32_t> conflicts_with(dag.size(), none);
  const auto uses_at = [&](std::uint32_t position, std::vector<Use>& uses) {
    append_uses(graph, numbered.slots[position], position, Purpose::hazards, uses, passes);
  };
  // A use is found again by its number, so that none need be kept in case it turns out to conflict.
  std::vector<std::uint32_t> first_numbers(dag.size());
  std::unordered_map<std::uint32_t, std::vector<Use>> found;
  const auto use_of = [&](History::UseRef ref) {
    std::vector<Use>& uses = found[ref.position];
    if (uses.empty()) uses_at(ref.position, uses);
    return uses[ref.use - first_numbers[ref.position]];
  };
  const auto ordered = [&](History::UseRef earlier, History::UseRef later) {
    if (conflicts_with[earlier.position] == later.position) return false;
    if (precedence.precedes(dag.rank[earlier.position])) return true;
    if (of_one_capture(graph, numbered.slots[earlier.position], numbered.slots[later.position])) return false;
    // `BufferOrder` refuses such a pair whatever the options, and with the advice that fits it.
    if (wanted == Wanted::any && (bounds_lifetime(use_of(earlier)) || bounds_lifetime(use_of(later))))
      return false;
    conflicts_with[earlier.position] = later.position;
    if (later.position < earlier.position) std::swap(earlier, later);
    conflicts.emplace_back(use_of(earlier), use_of(later));
    return false;
  };
  History history{dag.size(), ordered};
  std::vector<Use> uses;
  for (const std::uint32_t position : dag.order) {
    for (const Link link : dag.preds(position)) precedence.link(dag.rank[link.from], link.kind);
    if (barriers[dag.rank[position]]) {
      history.clear();
    } else {
      first_numbers[position] = history.size();
      uses.clear();
      uses_at(position, uses);
      for (const Use& use : uses) history.add(use);
    }
    if (wanted == Wanted::any && !conflicts.empty()) break;
    precedence.close();
  }
  return conflicts;
}

bool alternates_within(const Graph& graph, const Resource* loop) {
  bool found = false;
  graph.for_each_node([&](std::uint32_t, const NodeRecord& record) {
    found = found || alternates(record.op, loop);
    for (const GraphPtr& body : record.bodies()) found = found || alternates_within(*body, loop);
  });
  return found;
}

/// The conflicts in even and in odd passes of the loops around the graph, in the order of the nodes.
auto conflicts_in_any_pass(const Graph& graph, const NumberedGraph& numbered,
                           const std::vector<bool>& barriers, Wanted wanted) {
  // Loops further out count as being in both passes at once, which can add false conflicts but hides none.
  constexpr std::size_t most_loops = 6;
  std::vector<Parity> passes;
  for (const Graph* body = &graph; body->parent() != nullptr && passes.size() < most_loops;
       body = body->parent()) {
    const Op& owner = (*body->parent())[body->parent_slot()].op;
    if (owner.kind == NodeKind::repeat && alternates_within(graph, owner.subject.get()))
      passes.push_back({owner.subject.get(), false});
  }
  std::map<std::pair<std::uint32_t, std::uint32_t>, Conflict> by_nodes;
  for (unsigned odd = 0; odd < 1U << passes.size(); ++odd) {
    for (std::size_t i = 0; i < passes.size(); ++i) passes[i].odd = (odd >> i & 1U) != 0;
    for (const Conflict& conflict : find_conflicts(graph, numbered, barriers, wanted, passes))
      by_nodes.try_emplace({conflict.first.position, conflict.second.position}, conflict);
  }
  return by_nodes;
}

bool is_condition(const Use& use) noexcept {
  return use.symbol != nullptr && use.symbol->sort() == Resource::Sort::condition;
}

const char* verb(const Use& use) noexcept {
  if (use.kind() == NodeKind::alloc) return " allocates";
  if (use.kind() == NodeKind::free) return " frees";
  if (is_condition(use)) return use.access == Access::write ? " sets" : " tests";
  if (use.access == Access::concurrent) return " concurrently accesses";
  return use.access == Access::write ? " writes" : " reads";
}

std::string shared_bytes(const Use& first, const Use& second) {
  if (is_condition(first)) return "the same condition";
  std::uintptr_t begin = std::max(first.begin, second.begin);
  const std::uintptr_t count = std::min(first.end, second.end) - begin;
  std::string buffer = "a graph buffer";
  if (first.symbol != nullptr) {
    const WeakNode& node = static_cast<const Allocation&>(*first.symbol).node;
    const GraphPtr graph = node.graph.lock();
    if (graph && graph->contains(node.id)) buffer = text("the buffer of ", graph->label(node.id.slot));
    if (count == UINTPTR_MAX) return buffer;
  } else if (const Memory* memory = first.memory != nullptr ? first.memory : second.memory) {
    begin -= reinterpret_cast<std::uintptr_t>(memory->data);
    buffer = text("a buffer of ", memory->bytes, " bytes on ", to_string(memory->location));
  } else {
    return text("the same ", count, " bytes of a span or container");
  }
  return text(count, " bytes, [", begin, ", ", begin + count, "), of ", buffer);
}

/// Whether the graph is a single chain. This test is cheap, since it needs no `NumberedGraph`.
bool is_chain(const Graph& graph) noexcept {
  const Topology& topology = graph.topology();
  if (graph.nodes().size > 1 && topology.all().size + 1 != graph.nodes().size) return false;
  for (std::uint32_t slot = 0; slot < topology.slot_count(); ++slot) {
    const List& in = topology.in(slot);
    if (in.size > 1 || topology.out(slot).size > 1 ||
        (in.size == 1 && topology.edge(in.head).kind == EdgeKind::launch_completion))
      return false;
  }
  return true;
}

/// Appends the hazards among the graph's own nodes, and gives its barriers by slot.
std::vector<bool> append_own_hazards(const Graph& top, const Graph& graph, Wanted wanted,
                                     std::vector<Hazard>& hazards) {
  const bool chain = is_chain(graph);
  std::vector<bool> by_slot(graph.slot_count(), chain);
  if (chain) return by_slot;
  NumberedGraph numbered{graph};
  numbered.dag.sort();
  const std::vector<bool> barriers = find_barriers(numbered.dag);
  for (const auto& [nodes, conflict] : conflicts_in_any_pass(graph, numbered, barriers, wanted)) {
    const auto& [first, second] = conflict;
    hazards.push_back({node_at(graph, numbered.slots[first.position]),
                       node_at(graph, numbered.slots[second.position]),
                       text(label_within(top, *first.graph, first.slot), verb(first), " and ",
                            label_within(top, *second.graph, second.slot), verb(second), " ",
                            shared_bytes(first, second), ", and nothing orders them")});
  }
  for (std::uint32_t rank = 0; rank < barriers.size(); ++rank) {
    if (barriers[rank]) by_slot[numbered.slots[numbered.dag.order[rank]]] = true;
  }
  return by_slot;
}

void append_hazards(const Graph& top, const Graph& graph, Wanted wanted, std::vector<Hazard>& hazards) {
  append_own_hazards(top, graph, wanted, hazards);
  if (graph.total_size() == graph.nodes().size) return;
  graph.for_each_node([&](std::uint32_t, const NodeRecord& record) {
    if (!record.op.enabled) return;
    for (const GraphPtr& body : record.bodies()) append_hazards(top, *body, wanted, hazards);
  });
}

std::vector<Hazard> find_hazards(const Graph& graph, Wanted wanted) {
  graph.check_valid();
  std::vector<Hazard> hazards;
  append_hazards(graph, graph, wanted, hazards);
  return hazards;
}

void refuse_first(const std::vector<Hazard>& hazards) {
  if (hazards.empty()) return;
  fail(Errc::bad_argument, "the graph has a hazard: ", hazards[0].message,
       ". Add an edge, or call order_by_data. If a node only reads the buffer, pass reads(b). If both may "
       "touch "
       "it at once, as with atomics, pass concurrent(b) to both. ExecOptions::refuse_hazards = false turns "
       "this check off");
}

}  // namespace

bool of_one_capture(const Graph& graph, std::uint32_t first, std::uint32_t second) noexcept {
  const CaptureOwner* capture = capture_of(graph[first].op);
  return capture != nullptr && capture == capture_of(graph[second].op);
}

void refuse_hazards(const Graph& graph) { refuse_first(find_hazards(graph, Wanted::any)); }

std::vector<bool> refuse_own_hazards(const Graph& top, const Graph& graph) {
  std::vector<Hazard> hazards;
  std::vector<bool> barriers = append_own_hazards(top, graph, Wanted::any, hazards);
  refuse_first(hazards);
  return barriers;
}

}  // namespace detail

std::vector<Hazard> GraphDef::hazards() const { return detail::find_hazards(*graph_, detail::Wanted::all); }

}  // namespace cudag
