#include "graph/lookup.hpp"

namespace cudag::detail {
namespace {

std::uint64_t name_key(std::string_view name) noexcept { return std::hash<std::string_view>{}(name); }

/// Calls `found` with each node of that name until it returns true.
template <class Found>
void search_name(const Graph& graph, std::string_view name, const Found& found) {
  struct ByName final : NodeIndex::Query {
    ByName(const Graph& in, std::string_view wanted, const Found& then)
        : graph{in}, name{wanted}, found{then} {}
    void append_keys(const NodeRecord& record, std::vector<std::uint64_t>& keys) const override {
      if (!record.name.empty()) keys.push_back(name_key(record.name));
    }
    bool try_node(std::uint32_t slot) override { return graph[slot].name == name && found(slot); }

    const Graph& graph;
    std::string_view name;
    const Found& found;
  } query{graph, name, found};

  if (!name.empty()) return graph.by_name.search(graph, name_key(name), query);
  // Unnamed nodes are not indexed, so that adding a node need not touch the index.
  auto slot = graph.nodes().head;
  while (slot != none && !query.try_node(slot)) slot = graph[slot].links.next;
}

/// Calls `visit` with the origin of `tree` and of each graph inside it that has one.
template <class Visit>
void for_each_origin(const Graph& tree, const Visit& visit) {
  if (tree.origin() != 0) visit(tree.origin());
  tree.for_each_node([&](std::uint32_t, const NodeRecord& record) {
    for (const GraphPtr& body : record.bodies()) for_each_origin(*body, visit);
  });
}

struct ByOrigin final : NodeIndex::Query {
  ByOrigin(const Graph& in, std::uint64_t wanted) noexcept : graph{in}, origin{wanted} {}

  void append_keys(const NodeRecord& record, std::vector<std::uint64_t>& keys) const override {
    for (const GraphPtr& body : record.bodies())
      for_each_origin(*body, [&](std::uint64_t key) { keys.push_back(key); });
  }

  bool try_node(std::uint32_t slot) override {
    for (const GraphPtr& body : graph[slot].bodies()) {
      if (!found) found = find_copy(body, origin);
    }
    return found != nullptr;
  }

  const Graph& graph;
  std::uint64_t origin;
  GraphPtr found;
};

}  // namespace

std::uint32_t find_named(const Graph& graph, std::string_view name) {
  std::uint32_t first = none;
  search_name(graph, name, [&](std::uint32_t slot) {
    first = slot;
    return true;
  });
  return first;
}

std::vector<std::uint32_t> find_all_named(const Graph& graph, std::string_view name) {
  std::vector<std::uint32_t> all;
  search_name(graph, name, [&](std::uint32_t slot) {
    all.push_back(slot);
    return false;
  });
  return all;
}

void rename(Graph& graph, std::uint32_t slot, std::string&& name) noexcept {
  if (graph.by_name.has_table()) {
    graph.by_name.remove(graph, slot, name_key(graph[slot].name));
    graph.by_name.add(graph, slot, name_key(name));
  }
  graph.edit(slot).name = std::move(name);
}

GraphPtr find_copy(const GraphPtr& tree, std::uint64_t origin) {
  if (tree->origin() == origin) return tree;
  ByOrigin query{*tree, origin};
  tree->by_origin.search(*tree, origin, query);
  return std::move(query.found);
}

void index_body(const Graph& body) noexcept {
  for (const Graph* inner = &body; inner->parent() != nullptr; inner = inner->parent()) {
    const Graph& outer = *inner->parent();
    if (!outer.by_origin.has_table()) continue;
    for_each_origin(body, [&](std::uint64_t key) { outer.by_origin.add(outer, inner->parent_slot(), key); });
  }
}

}  // namespace cudag::detail
