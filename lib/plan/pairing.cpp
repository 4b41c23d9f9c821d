#include "plan/pairing.hpp"

#include "plan/backend.hpp"
#include "plan/flatten.hpp"
#include "support/fail.hpp"

namespace cudag::detail {
namespace {

class Pairing {
 public:
  Pairing(const Program& program, const Body& body, const Graph& graph)
      : steps_{program.steps.data() + body.first, body.dag.size()},
        old_{body.source},
        graph_{graph},
        new_{source_of(graph)} {
    new_.ids.resize(steps_.size());
  }

  Source run() && {
    if (old_.graph_id == graph_.id()) by_identity();
    if (paired_ < graph_.nodes().size) in_step();
    if (paired_ < graph_.nodes().size) by_name();
    return std::move(new_);
  }

 private:
  [[nodiscard]] bool taken(std::uint32_t position) const { return new_.ids[position].slot != none; }

  void pair(std::uint32_t slot, std::uint32_t position) {
    new_.ids[position] = graph_.id_of(slot);
    new_.position_of_slot[slot] = position;
    ++paired_;
  }

  void by_identity() {
    for (std::uint32_t position = 0; position < steps_.size(); ++position) {
      if (graph_.contains(old_.ids[position])) pair(old_.ids[position].slot, position);
    }
  }

  /// Pairs nodes and steps in order for as long as their names agree, which is usually all the way.
  void in_step() {
    const bool wants_removed = graph_.nodes().size >= steps_.size();
    std::uint32_t position = 0;
    for (auto slot = graph_.nodes().head; slot != none; slot = graph_[slot].links.next) {
      if (new_.position_of_slot[slot] != none) continue;
      while (position < steps_.size() && (taken(position) || (!wants_removed && steps_[position].removed())))
        ++position;
      if (position == steps_.size()) refuse(slot);
      if (steps_[position].name != graph_[slot].name) return;
      pair(slot, position);
    }
  }

  void by_name() {
    // Each list is read from its back, where the earliest live step is.
    std::unordered_map<std::string_view, std::vector<std::uint32_t>> free;
    for (const bool removed : {true, false}) {
      for (auto position = static_cast<std::uint32_t>(steps_.size()); position-- > 0;) {
        if (!taken(position) && steps_[position].removed() == removed)
          free[steps_[position].name].push_back(position);
      }
    }
    graph_.for_each_node([&](std::uint32_t slot, const NodeRecord& record) {
      if (new_.position_of_slot[slot] != none) return;
      std::vector<std::uint32_t>& positions = free[record.name];
      if (positions.empty()) refuse(slot);
      pair(slot, positions.back());
      positions.pop_back();
    });
  }

  [[noreturn]] void refuse(std::uint32_t slot) const { throw Refusal{text(graph_.label(slot), " is new")}; }

  std::span<const Step> steps_;
  const Source& old_;
  const Graph& graph_;
  Source new_;
  std::size_t paired_ = 0;
};

}  // namespace

Source pair_in_step(const Graph& graph) {
  Source source = source_of(graph);
  source.ids.resize(graph.slot_count());
  for (std::uint32_t slot = 0; slot < source.ids.size(); ++slot) {
    source.ids[slot].slot = source.position_of_slot[slot] = slot;
  }
  return source;
}

Source pair_nodes(const Program& program, const Body& body, const Graph& graph) {
  return Pairing{program, body, graph}.run();
}

}  // namespace cudag::detail
