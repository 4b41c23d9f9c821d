#include <algorithm>
#include <map>
#include <unordered_map>

#include "graph/live_node.hpp"
#include "graph/symbols.hpp"
#include "order/history.hpp"
#include "order/precedence.hpp"
#include "order/uses.hpp"
#include "support/fail.hpp"

namespace cudag {
namespace detail {
namespace {

/// Two uses, the first by the node that was created earlier.
using Conflict = std::pair<Use, Use>;
enum class Wanted : unsigned char { any, all };

/// One conflict for each unordered pair of the graph's own nodes.
std::vector<Conflict> find_conflicts(const Graph& graph, const NumberedGraph& numbered, Wanted wanted,
                                     std::span<const Parity> passes) {
  const Dag& dag = numbered.dag;
  const std::vector<bool> barriers = find_barriers(dag);
  Precedence precedence{dag.size()};
  std::vector<Conflict> conflicts;
  std::vector<std::uint32_t> conflicts_with(dag.size(), none);
  const auto uses_at = [&](std::uint32_t position, std::vector<Use>& uses) {
    append_uses(graph, numbered.slots[position], position, Purpose::hazards, uses, passes);
  };
  // A use is found again by its number, so that none need be kept in case it turns out to conflict.
  std::vector<std::uint32_t> first_numbers(dag.size());
  std::unordered_map<std::uint32_t, std::vector<Use>> found;
  const auto use_of = [&](History::Party party) {
    std::vector<Use>& uses = found[party.position];
    if (uses.empty()) uses_at(party.position, uses);
    return uses[party.use - first_numbers[party.position]];
  };
  const auto ordered = [&](History::Party earlier, History::Party later) {
    if (conflicts_with[earlier.position] == later.position) return false;
    if (precedence.precedes(dag.rank[earlier.position])) return true;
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

/// The same over even and odd passes of the loops around the graph, in the order of the nodes.
auto conflicts_in_any_pass(const Graph& graph, NumberedGraph& numbered, Wanted wanted) {
  numbered.dag.sort();
  // Loops further out count as being in both passes at once, which can only find too much.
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
    for (const Conflict& conflict : find_conflicts(graph, numbered, wanted, passes))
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
  if (is_condition(use)) return use.writes ? " sets" : " tests";
  return use.writes ? " writes" : " reads";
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

void append_hazards(const Graph& top, const Graph& graph, Wanted wanted, std::vector<Hazard>& hazards) {
  NumberedGraph numbered{graph};
  for (const auto& [nodes, conflict] : conflicts_in_any_pass(graph, numbered, wanted)) {
    const auto& [first, second] = conflict;
    hazards.push_back({node_at(graph, numbered.slots[first.position]),
                       node_at(graph, numbered.slots[second.position]),
                       text(label_within(top, *first.graph, first.slot), verb(first), " and ",
                            label_within(top, *second.graph, second.slot), verb(second), " ",
                            shared_bytes(first, second), ", and nothing orders them")});
  }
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

}  // namespace

void refuse_hazards(const Graph& graph) {
  const std::vector<Hazard> hazards = find_hazards(graph, Wanted::any);
  if (hazards.empty()) return;
  fail(Errc::bad_argument, "the graph has a hazard, and the exec refuses hazards: ", hazards[0].message,
       ". Add an edge, or call order_by_data");
}

}  // namespace detail

std::vector<Hazard> GraphDef::hazards() const { return detail::find_hazards(*graph_, detail::Wanted::all); }

}  // namespace cudag
