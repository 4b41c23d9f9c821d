#pragma once

#include <boost/core/noncopyable.hpp>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

namespace cudag::detail {

class Graph;
struct NodeRecord;

/// Finds the nodes of a graph by numbers that they have, their keys. It scans the graph, until the scans have
/// cost what a table would. So a graph that is seldom searched pays nothing. Several threads may search at
/// once.
class NodeIndex : boost::noncopyable {
 public:
  /// One search.
  class Query {
   public:
    virtual void append_keys(const NodeRecord& record, std::vector<std::uint64_t>& keys) const = 0;

    /// Called in creation order with the nodes that have the key, and with any others. True ends the search.
    virtual bool try_node(std::uint32_t slot) = 0;

   protected:
    ~Query() = default;
  };

  NodeIndex() noexcept;
  ~NodeIndex();

  void search(const Graph& graph, std::uint64_t key, Query& query) const;

  /// Whether it must be told of new keys.
  [[nodiscard]] bool has_table() const noexcept { return table_ != nullptr; }

  /// A node has gained or lost a key. Nodes that are destroyed need no mention.
  void add(const Graph& graph, std::uint32_t slot, std::uint64_t key) const noexcept;
  void remove(const Graph& graph, std::uint32_t slot, std::uint64_t key) const noexcept;

 private:
  struct Table;

  mutable std::mutex mutex_;
  mutable std::unique_ptr<Table> table_;
  mutable std::size_t scanned_ = 0;
};

}  // namespace cudag::detail
