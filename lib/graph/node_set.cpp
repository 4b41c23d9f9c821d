#include <algorithm>
#include <bit>
#include <cudag/node_set.hpp>
#include <range/v3/view/concat.hpp>
#include <range/v3/view/filter.hpp>

#include "support/fail.hpp"

namespace cudag {
namespace {

auto members_of(const NodeSet& set) {
  return ranges::views::filter([&set](const Node& node) { return set.contains(node); });
}

auto non_members_of(const NodeSet& set) {
  return ranges::views::filter([&set](const Node& node) { return !set.contains(node); });
}

bool is_subset(const NodeSet& a, const NodeSet& b) noexcept {
  return a.size() <= b.size() && std::ranges::all_of(a, [&](const Node& node) { return b.contains(node); });
}

}  // namespace

// The buckets are an open-addressed index into the vector, kept at most half full.
std::size_t NodeSet::bucket_of(const Node& node) const noexcept {
  const std::size_t mask = buckets_.size() - 1;
  std::size_t bucket = node.hash() & mask;
  while (buckets_[bucket] != detail::none && nodes_[buckets_[bucket]] != node) bucket = (bucket + 1) & mask;
  return bucket;
}

// Later entries move back into the freed bucket, so that no search ends before it reaches them.
void NodeSet::clear_bucket(std::size_t bucket) noexcept {
  const std::size_t mask = buckets_.size() - 1;
  for (std::size_t next = (bucket + 1) & mask; buckets_[next] != detail::none; next = (next + 1) & mask) {
    const std::size_t displacement = (next - nodes_[buckets_[next]].hash()) & mask;
    if (displacement < ((next - bucket) & mask)) continue;
    buckets_[bucket] = buckets_[next];
    bucket = next;
  }
  buckets_[bucket] = detail::none;
}

// Descends the tree of gaps, and skips each run of slots whose members all come before `position`.
std::size_t NodeSet::slot_of(std::size_t position) const noexcept {
  std::size_t slot = 0;
  for (std::size_t run = gaps_.size() / 2; run > 0; run /= 2) {
    const std::size_t members = run - gaps_[slot + run - 1];
    if (members > position) continue;
    position -= members;
    slot += run;
  }
  return slot;
}

// Closes the gaps, and builds an index with room for at least half as many members again.
void NodeSet::make_room() {
  const std::size_t count = size();
  buckets_ = std::vector(std::bit_ceil(std::max<std::size_t>(8, 3 * count)), detail::none);
  for (std::uint32_t i = 0; i < count; ++i) {
    if (!gaps_.empty()) std::swap(nodes_[i], nodes_[slot_of(i)]);
    buckets_[bucket_of(nodes_[i])] = i;
  }
  nodes_.resize(count);
  gaps_.clear();
}

bool NodeSet::contains(const Node& node) const noexcept {
  return !buckets_.empty() && buckets_[bucket_of(node)] != detail::none;
}

Node NodeSet::operator[](std::size_t i) const {
  if (i >= size()) fail(Errc::bad_argument, "a set of ", size(), " nodes has no such member");
  return member(i);
}

bool NodeSet::insert(const Node& node) {
  if (contains(node)) return false;
  if (2 * nodes_.size() >= buckets_.size()) make_room();
  nodes_.push_back(node);
  buckets_[bucket_of(node)] = static_cast<std::uint32_t>(nodes_.size() - 1);
  return true;
}

bool NodeSet::erase(const Node& node) {
  if (!contains(node)) return false;
  gaps_.resize(buckets_.size() / 2);
  const std::size_t bucket = bucket_of(node);
  const std::size_t slot = buckets_[bucket];
  clear_bucket(bucket);
  nodes_[slot] = {};
  for (std::size_t i = slot; i < gaps_.size(); i |= i + 1) ++gaps_[i];
  return true;
}

NodeSet operator|(const NodeSet& a, const NodeSet& b) { return ranges::views::concat(a, b); }
NodeSet operator&(const NodeSet& a, const NodeSet& b) { return a | members_of(b); }
NodeSet operator-(const NodeSet& a, const NodeSet& b) { return a | non_members_of(b); }
NodeSet operator^(const NodeSet& a, const NodeSet& b) {
  return ranges::views::concat(a | non_members_of(b), b | non_members_of(a));
}

bool operator==(const NodeSet& a, const NodeSet& b) noexcept {
  return a.size() == b.size() && is_subset(a, b);
}

std::partial_ordering operator<=>(const NodeSet& a, const NodeSet& b) noexcept {
  return is_subset(a, b) || is_subset(b, a) ? a.size() <=> b.size() : std::partial_ordering::unordered;
}

}  // namespace cudag
