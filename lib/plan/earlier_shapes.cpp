#include "plan/earlier_shapes.hpp"

#include <algorithm>
#include <ranges>

#include "order/numbered_graph.hpp"
#include "plan/pairing.hpp"
#include "plan/subgraph.hpp"

namespace cudag::detail {
namespace {

using NodeOutline = EarlierShapes::NodeOutline;
using NodeOutlines = std::map<std::uint64_t, const NodeOutline*>;  // By number.

bool fits_into(const NodeRecord& node, const NodeOutline& outline) noexcept {
  std::size_t inner = 0;
  for (const GraphPtr& body : node.bodies()) inner += body->total_size();
  return node.op.kind == outline.kind && (inner <= outline.inner || outline.kind == NodeKind::repeat);
}

/// One shape of a row, with its nodes in the order of their numbers.
class LaidOut {
 public:
  explicit LaidOut(const NodeOutlines& nodes) {
    for (const auto& [number, outline] : nodes) {
      numbers_.push_back(number);
      outlines_.push_back(outline);
    }
    for (const NodeOutline* outline : outlines_) {
      for (const auto& [number, kind] : outline->preds) dag_.links.push_back({position_of(number), kind});
      dag_.close_vertex();
    }
    dag_.sort();
  }

  /// Whether `graph` pairs with it as with a program. `known` gives the numbers of its slots, if any.
  [[nodiscard]] bool contains(const Graph& graph, std::span<const std::uint64_t> known) const {
    std::optional<Slots> slots = pair(graph, known);
    if (!slots) return false;
    std::vector<bool> live;
    for (std::uint32_t position = 0; position < dag_.size(); ++position) {
      const std::uint32_t slot = (*slots)[position];
      const NodeOutline& outline = *outlines_[position];
      if (slot == none ? info(outline.kind).toggle != Toggle::patch : !fits_into(graph[slot], outline))
        return false;
      live.push_back(slot != none);
    }
    Dag now = NumberedGraph{graph, *std::move(slots)}.dag;
    now.sort();
    return compare_order(dag_, now, live, INT64_MAX).what == OrderChange::What::nothing;
  }

 private:
  [[nodiscard]] std::uint32_t position_of(std::uint64_t number) const noexcept {
    const auto found = std::ranges::lower_bound(numbers_, number);
    return found == numbers_.end() || *found != number ? none
                                                       : static_cast<std::uint32_t>(found - numbers_.begin());
  }

  /// The slots by position: by identity, and then by name and occurrence.
  [[nodiscard]] std::optional<Slots> pair(const Graph& graph, std::span<const std::uint64_t> known) const {
    Slots slots(dag_.size(), none);
    Slots unpaired;
    graph.for_each_node([&](std::uint32_t slot, const NodeRecord&) {
      const std::uint32_t position = known.empty() ? none : position_of(known[slot]);
      position == none ? unpaired.push_back(slot) : void(slots[position] = slot);
    });
    Namesakes free;
    for (std::uint32_t position = dag_.size(); position-- > 0;) {
      if (slots[position] == none) free.prepend(outlines_[position]->name, position);
    }
    for (const std::uint32_t slot : unpaired) {
      const std::uint32_t position = free.take(graph[slot].name);
      if (position == none) return std::nullopt;
      slots[position] = slot;
    }
    return slots;
  }

  std::vector<std::uint64_t> numbers_;
  std::vector<const NodeOutline*> outlines_;
  Dag dag_;
};

}  // namespace

void EarlierShapes::add(Entry entry, Left how, std::size_t cache_size) noexcept {
  // A landmark is a shape for which a whole exec would have been instantiated, or the last before such a one.
  entry.landmark = how == Left::for_other_pieces || entry.node_count > most_nodes_;
  most_nodes_ = how == Left::for_other_pieces ? 0 : std::max(most_nodes_, entry.node_count);

  constexpr std::size_t largest_cache = 256;
  const std::size_t bound = 4 * (std::min(cache_size, largest_cache) + 1);
  while (entries_.size() >= bound) {
    const auto older_end = entries_.begin() + std::ssize(entries_) / 2;
    auto gone = std::ranges::find(entries_.begin(), older_end, false, &Entry::landmark);
    if (gone == older_end) gone = entries_.begin();
    if (gone != entries_.begin()) {
      Entry& before = gone[-1];
      gone->differing.erase(gone->differing.upper_bound(before.last_number), gone->differing.end());
      before.differing.merge(gone->differing);
    }
    entries_.erase(gone);
  }
  try {
    entries_.push_back(std::move(entry));
  } catch (const std::bad_alloc&) {
    entries_.clear();  // They are nothing without the latest.
  }
}

bool EarlierShapes::any_as_large_as(const Graph& graph) const noexcept {
  return std::ranges::any_of(entries_,
                             [&](const Entry& entry) { return entry.node_count >= graph.nodes().size; });
}

bool EarlierShapes::contain(const Graph& graph, const Entry& present,
                            std::span<const std::uint64_t> numbers) const {
  NodeOutlines nodes;
  const auto go_back_and_compare = [&](const Entry& entry) {
    nodes.erase(nodes.upper_bound(entry.last_number), nodes.end());
    for (const auto& [number, outline] : entry.differing) nodes[number] = &outline;
    return entry.node_count >= graph.nodes().size &&
           LaidOut{nodes}.contains(graph, entry.graph_id == graph.id() ? numbers : numbers.first(0));
  };
  if (go_back_and_compare(present)) return false;
  for (const Entry& entry : entries_ | std::views::reverse) {
    if (go_back_and_compare(entry)) return true;
  }
  return false;
}

}  // namespace cudag::detail
