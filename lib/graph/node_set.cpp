#include <algorithm>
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

void NodeSet::index_all() noexcept {
  std::ranges::fill(buckets_, detail::none);
  for (std::uint32_t i = 0; i < nodes_.size(); ++i) buckets_[bucket_of(nodes_[i])] = i;
}

bool NodeSet::contains(const Node& node) const noexcept {
  return !buckets_.empty() && buckets_[bucket_of(node)] != detail::none;
}

Node NodeSet::operator[](std::size_t i) const {
  if (i >= size()) fail(Errc::bad_argument, "a set of ", size(), " nodes has no such member");
  return nodes_[i];
}

bool NodeSet::insert(const Node& node) {
  if (contains(node)) return false;
  if (2 * size() >= buckets_.size()) {
    buckets_.resize(std::max<std::size_t>(8, 2 * buckets_.size()));
    index_all();
  }
  nodes_.push_back(node);
  buckets_[bucket_of(node)] = static_cast<std::uint32_t>(size() - 1);
  return true;
}

bool NodeSet::erase(const Node& node) {
  if (!contains(node)) return false;
  nodes_.erase(nodes_.begin() + buckets_[bucket_of(node)]);
  index_all();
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
