// How a `NodeIndex` searches its graph, and the table that it makes.

#include <set>

#include "graph/graph.hpp"
#include "support/thresholds.hpp"

namespace cudag::detail {
namespace {

/// Tries the nodes in creation order until the query is satisfied, and returns how many were tried.
std::size_t scan_nodes(const Graph& graph, NodeIndex::Query& query) {
  std::size_t tried = 0;
  for (auto slot = graph.nodes().head; slot != none; slot = graph[slot].links.next) {
    ++tried;
    if (query.try_node(slot)) break;
  }
  return tried;
}

}  // namespace

struct IndexEntry {
  std::uint64_t key;
  std::uint64_t serial;
  std::uint32_t slot;

  friend auto operator<=>(const IndexEntry&, const IndexEntry&) = default;
};

struct NodeIndex::Table {
  Table(const Graph& graph, const Query& query) {
    std::vector<std::uint64_t> keys;
    graph.for_each_node([&](std::uint32_t slot, const NodeRecord& record) {
      keys.clear();
      query.append_keys(record, keys);
      for (const std::uint64_t key : keys) entries.insert({key, record.serial, slot});
    });
    limit = 2 * (entries.size() + graph.nodes().size);
  }

  std::set<IndexEntry> entries;  ///< Entries of destroyed nodes stay until a search meets them.
  std::size_t limit;             ///< At this size the table is dropped, since most entries may be stale.
};

NodeIndex::NodeIndex() noexcept = default;
NodeIndex::~NodeIndex() = default;

void NodeIndex::search(const Graph& graph, std::uint64_t key, Query& query) const {
  if (graph.nodes().size < threshold::fewest_for_table) return static_cast<void>(scan_nodes(graph, query));
  const std::scoped_lock lock{mutex_};
  if (!table_ && scanned_ < threshold::scans_per_table * graph.nodes().size) {
    scanned_ += scan_nodes(graph, query);
    return;
  }
  if (!table_) table_ = std::make_unique<Table>(graph, query);
  scanned_ = 0;
  std::set<IndexEntry>& entries = table_->entries;
  for (auto entry = entries.lower_bound({key, 0, 0}); entry != entries.end() && entry->key == key;) {
    if (graph[entry->slot].serial != entry->serial) {
      entry = entries.erase(entry);
    } else if (query.try_node((entry++)->slot)) {
      return;
    }
  }
}

void NodeIndex::add(const Graph& graph, std::uint32_t slot, std::uint64_t key) const noexcept {
  if (!table_) return;
  if (table_->entries.size() >= table_->limit) return table_.reset();
  try {
    table_->entries.insert({key, graph[slot].serial, slot});
  } catch (const std::bad_alloc&) {
    table_.reset();
  }
}

void NodeIndex::remove(const Graph& graph, std::uint32_t slot, std::uint64_t key) const noexcept {
  if (table_) table_->entries.erase({key, graph[slot].serial, slot});
}

}  // namespace cudag::detail
