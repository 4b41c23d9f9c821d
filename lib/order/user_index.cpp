#include "order/user_index.hpp"

#include <algorithm>
#include <bit>

namespace cudag::detail {

UserIndex::UserIndex(const Graph& graph) {
  std::vector<Entry> gained;
  graph.for_each_node([&](std::uint32_t slot, const NodeRecord&) {
    refresh(graph, slot, gained);
    gained.clear();
  });
}

void UserIndex::refresh(const Graph& graph, std::uint32_t slot, std::vector<Entry>& gained) {
  uses_.clear();
  if (graph[slot].alive()) append_uses(graph, slot, slot, Purpose::hazards, uses_);
  present_.clear();
  for (const Use& use : uses_) {
    present_.push_back({static_cast<std::uint32_t>(std::bit_width(use.end - use.begin)),
                        reinterpret_cast<std::uintptr_t>(use.symbol), use.begin, use.end, use.access, slot});
  }
  std::ranges::sort(present_);
  present_.erase(std::ranges::unique(present_).begin(), present_.end());

  by_slot_.resize(graph.slot_count());
  std::vector<Entry>& known = by_slot_[slot];
  for (const Entry& entry : known) {
    if (!std::ranges::binary_search(present_, entry)) entries_.erase(entry);
  }
  for (const Entry& entry : present_) {
    if (std::ranges::binary_search(known, entry)) continue;
    entries_.insert(entry);
    magnitudes_ |= std::uint64_t{1} << (entry.magnitude - 1);
    gained.push_back(entry);
  }
  known = present_;
}

void UserIndex::forget(std::uint32_t slot) noexcept {
  if (slot >= by_slot_.size()) return;
  for (const Entry& entry : by_slot_[slot]) entries_.erase(entry);
  by_slot_[slot].clear();
}

void UserIndex::append_conflicting(const Entry& entry, std::vector<Entry>& found) const {
  for (std::uint64_t left = magnitudes_; left != 0; left &= left - 1) {
    const std::uint32_t magnitude = std::countr_zero(left) + 1U;
    const std::uintptr_t longest = UINTPTR_MAX >> (std::numeric_limits<std::uintptr_t>::digits - magnitude);
    auto other = entries_.lower_bound(
        {magnitude, entry.space, entry.begin - std::min(entry.begin, longest - 1), 0, Access::none, 0});
    while (other != entries_.end() && other->magnitude == magnitude && other->space == entry.space &&
           other->begin < entry.end) {
      if (entry.begin < other->end && conflict(entry.access, other->access)) {
        found.push_back(*other++);
      } else {
        // All other nodes with that use are skipped at once.
        other = entries_.upper_bound({magnitude, entry.space, other->begin, other->end, other->access, none});
      }
    }
  }
}

}  // namespace cudag::detail
