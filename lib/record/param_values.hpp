#pragma once

// A recorder's call takes the value that a `Param` has at that call.

#include <unordered_map>
#include <vector>

#include "graph/graph.hpp"
#include "graph/symbols.hpp"

namespace cudag::detail {

/// Replaces each `Param` of `op`, or of a graph's nodes, by the value or the buffer that it has now.
void take_param_values(Op& op);
void take_param_values(Graph& graph);

/// The `Param`s that a recorder's copies of embedded graphs take in the place of the user's. Only `embed`
/// sets them, so a new value is still a patch of its users.
class PrivateParams {
 public:
  /// A private `Param` with the value that `param` has now, and which no earlier call of this step takes with
  /// another value.
  [[nodiscard]] ResourcePtr of(const ResourcePtr& param);
  void next_step() noexcept { ++step_; }

 private:
  struct Entry {
    std::weak_ptr<const Resource> original;
    std::vector<std::weak_ptr<const Resource>> copies;  // One for each value that it has in a step.
    std::size_t latest = 0;
    std::uint64_t step = 0;
  };

  std::unordered_map<const Resource*, Entry> entries_;
  std::size_t sweep_at_ = 0;
  std::uint64_t step_ = 1;
};

/// Calls `edit` with the op of each node of `graph` and of its bodies that takes a `Param`.
template <class Edit>
void edit_param_users(Graph& graph, const Edit& edit) {
  graph.for_each_node([&](std::uint32_t slot, const NodeRecord& record) {
    bool takes_params = false;
    for_each_source(record.op, Resource::Sort::param, [&](const ResourcePtr&) { takes_params = true; });
    if (takes_params) edit(graph.edit(slot).op);
    for (const GraphPtr& body : record.bodies()) edit_param_users(*body, edit);
  });
}

}  // namespace cudag::detail
