#include "graph/topology.hpp"

#include <queue>
#include <tuple>
#include <vector>

namespace cudag::detail {
namespace {

// Ranks start far apart, so that a node can be put between two others without moving either.
constexpr std::int64_t gap = 1024;
constexpr std::int64_t first_budget = 8;

std::uint64_t key(std::uint32_t from, std::uint32_t to) noexcept { return std::uint64_t{from} << 32U | to; }

}  // namespace

void Order::store(std::uint32_t slot, std::uint64_t serial) {
  if (slot == entries_.size()) entries_.emplace_back().parent = slot;
  // A reused slot stays in its old part. That only makes the part look larger than it is.
  entries_[slot].base = static_cast<std::int64_t>(serial) * gap;
}

void Order::store_all(const Topology& topology) {
  Order stored;
  for (std::uint32_t slot = 0; slot < topology.slot_count(); ++slot) {
    stored.store(slot, slot);
    // Each edge agrees with the ranks, so this only joins the parts.
    topology.for_each_in(slot,
                         [&](const EdgeRecord& edge) { (void)stored.adjust(topology, edge.from, slot); });
  }
  *this = std::move(stored);
}

bool Order::adjust(const Topology& topology, std::uint32_t from, std::uint32_t to) {
  if (by_slot()) store_all(topology);
  const Place first = locate(from);
  const Place second = locate(to);
  if (first.root != second.root) {
    Entry* large = &entries_[first.root];
    Entry* small = &entries_[second.root];
    if (first.rank >= second.rank) small->shift += first.rank - second.rank + gap;
    if (large->weight < small->weight) std::swap(large, small);
    small->parent = large->parent;
    small->shift -= large->shift;
    large->weight += small->weight;
    return true;
  }
  if (first.rank < second.rank) return true;
  for (std::int64_t budget = first_budget;; budget *= 2) {
    Outcome outcome = push(topology, Direction::forward, to, from, budget);
    if (outcome == Outcome::over_budget) outcome = push(topology, Direction::backward, from, to, budget);
    if (outcome != Outcome::over_budget) return outcome == Outcome::moved;
  }
}

Order::Outcome Order::push(const Topology& topology, Direction direction, std::uint32_t start,
                           std::uint32_t past, std::int64_t budget) {
  const auto sign = static_cast<std::int64_t>(direction);
  const auto height = [&](std::uint32_t slot) { return sign * rank(slot); };
  using Demand = std::tuple<std::int64_t, std::uint32_t, std::int64_t>;  // height now, slot, height needed
  std::priority_queue<Demand, std::vector<Demand>, std::greater<>> demands;
  std::vector<std::pair<std::uint32_t, std::int64_t>> moves;

  // A costly move overshoots in proportion, so that a run of similar edges pays for it once.
  demands.emplace(height(start), start, height(past) + 1 + (budget - first_budget) * gap / 2);
  while (!demands.empty()) {
    const auto [now, slot, needed] = demands.top();
    demands.pop();
    if (slot == past) return Outcome::cycle;
    if (!demands.empty() && std::get<1>(demands.top()) == slot) continue;  // A higher demand follows.
    moves.emplace_back(slot, sign * (needed - now));

    const bool forward = direction == Direction::forward;
    budget -= 1 + (forward ? topology.out(slot) : topology.in(slot)).size;
    if (budget < 0) return Outcome::over_budget;
    const auto demand = [&, floor = needed](const EdgeRecord& edge) {
      const std::uint32_t next = forward ? edge.to : edge.from;
      if (height(next) <= floor) demands.emplace(height(next), next, floor + 1);
    };
    forward ? topology.for_each_out(slot, demand) : topology.for_each_in(slot, demand);
  }
  for (const auto& [slot, change] : moves) entries_[slot].base += change;
  return Outcome::moved;
}

std::uint32_t Topology::search(std::uint32_t from, std::uint32_t to) const noexcept {
  if (!index_.empty()) {
    const auto found = index_.find(key(from, to));
    return found == index_.end() ? none : found->second;
  }
  if (out(from).size < in(to).size) {
    auto e = out(from).head;
    while (e != none && edges_[e].to != to) e = edges_[e].out.next;
    return e;
  }
  auto e = in(to).head;
  while (e != none && edges_[e].from != from) e = edges_[e].in.next;
  return e;
}

void Topology::enter_in_index(std::uint32_t from, std::uint32_t to, std::uint32_t index) {
  if (!index_.empty()) {
    index_.emplace(key(from, to), index);
    return;
  }
  decltype(index_) complete{{key(from, to), index}};
  for (auto e = all_.head; e != none; e = edges_[e].all.next) {
    complete.emplace(key(edges_[e].from, edges_[e].to), e);
  }
  index_.swap(complete);
}

void Topology::erase(std::uint32_t index) noexcept {
  EdgeRecord& edge = edges_[index];
  if (!index_.empty()) index_.erase(key(edge.from, edge.to));
  unlink<&EdgeRecord::out>(vertices_[edge.from].out, edges_, index);
  unlink<&EdgeRecord::in>(vertices_[edge.to].in, edges_, index);
  unlink<&EdgeRecord::all>(all_, edges_, index);
  edge.serial = 0;
  edge.all.next = std::exchange(free_, index);
}

}  // namespace cudag::detail
