#pragma once

#include <boost/core/noncopyable.hpp>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

namespace cudag::detail {

class Graph;
struct NodeRecord;

/// Finds the nodes of a graph by integer keys. Searches scan the graph until they have cost as much as
/// building a table, so a graph that is seldom searched pays for no table. Several threads may
/// search at once.
class NodeIndex : boost::noncopyable {
 public:
  /// Defines the keys of a node, and receives the candidates of one search.
  class Query {
   public:
    virtual void append_keys(const NodeRecord& record, std::vector<std::uint64_t>& keys) const = 0;

    /// Called in creation order with the nodes that have the key, and possibly with others. Returning true
    /// ends the search.
    virtual bool try_node(std::uint32_t slot) = 0;

   protected:
    ~Query() = default;
  };

  NodeIndex() noexcept;
  ~NodeIndex();

  void search(const Graph& graph, std::uint64_t key, Query& query) const;

  /// Whether a table exists, so that `add` and `remove` must be called when keys change.
  [[nodiscard]] bool has_table() const noexcept { return table_ != nullptr; }

  /// These record that a node has gained or lost a key. Destroying a node needs no call.
  void add(const Graph& graph, std::uint32_t slot, std::uint64_t key) const noexcept;
  void remove(const Graph& graph, std::uint32_t slot, std::uint64_t key) const noexcept;

 private:
  struct Table;

  mutable std::mutex mutex_;
  mutable std::unique_ptr<Table> table_;
  mutable std::size_t scanned_ = 0;
};

}  // namespace cudag::detail
