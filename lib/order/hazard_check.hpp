#pragma once

#include <map>

#include "graph/graph.hpp"
#include "order/access_params.hpp"

namespace cudag::detail {

/// Refuses hazards in a graph that is edited and checked again and again. The check first tries to prove,
/// from the edits since the last check, that no hazard was introduced. If that fails the full check decides,
/// so a proof may give up on a graph that has no hazard.
class HazardCheck : boost::noncopyable {
 public:
  HazardCheck() noexcept;
  ~HazardCheck();

  /// Whether `graph` passed the last check, and no edit since then can have introduced a hazard.
  [[nodiscard]] bool has_passed(const Graph& graph) const noexcept {
    return graph_id_ == graph.id() && version_ == graph.access_version() && !params_.any_set();
  }

  /// Throws `Errc::bad_argument`, naming a hazard, if `graph` has one.
  void refuse_hazards(const Graph& graph);

 private:
  using Slots = std::vector<std::uint32_t>;
  struct Users;

  void check(const Graph& top, const Graph& graph);
  void check_from_scratch(const Graph& top, const Graph& graph);
  void check_edits(const Graph& top, const Graph& graph, std::span<const AccessEdit> edits);
  void check_own_nodes(const Graph& top, const Graph& graph);
  void check_bodies_and_watch(const Graph& top, const Graph& graph, std::uint32_t slot);
  void add_new_nodes(const Graph& graph);
  bool prove_changed_nodes(const Graph& graph);

  std::uint64_t graph_id_ = 0;  // 0 unless the last check passed.
  std::uint64_t version_ = 0;
  std::uint64_t last_serial_ = 0;
  AccessParams params_;           // A node's `Param`s include those of its bodies.
  std::vector<bool> barriers_;    // By slot, some of the nodes that are ordered with every other.
  std::unique_ptr<Users> users_;  // Made when an edit first needs it.
  std::map<std::uint32_t, std::vector<std::unique_ptr<HazardCheck>>> bodies_;  // By slot.
  Slots changed_;
  AccessParams::List param_list_;
};

}  // namespace cudag::detail
