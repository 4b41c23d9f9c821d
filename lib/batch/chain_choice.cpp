#include "batch/chain_choice.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace cudag::detail {

void ChainChoice::add(std::size_t length) {
  by_length_.at(length).emplace_back();
  nodes_ += length;
  wanted_.reset();
}

std::size_t ChainChoice::longest_up_to(std::size_t length) const noexcept {
  length = std::min(length, threshold::longest_chain);
  while (length > 0 && by_length_[length].empty()) --length;
  return length;
}

void ChainChoice::note_missing(const BatchKey& key) noexcept {
  // A few powers of two serve batches of every length, so they come first.
  if (const std::size_t common = std::bit_floor(key.length); by_length_[common].empty()) return want(common);
  if (recurs(key.kernels)) want(key.length);
}

std::size_t ChainChoice::choose(const BatchKey& key) noexcept {
  std::vector<Entry>& entries = by_length_[key.length];
  auto chosen =
      std::ranges::find(entries, key.contents, [](const Entry& entry) { return entry.last.contents; });
  if (chosen == entries.end()) {
    const auto oldest = std::ranges::min_element(entries, {}, &Entry::last_use);
    chosen = std::ranges::min_element(entries, {}, [&](const Entry& entry) {
      return entry.last.kernels == key.kernels ? entry.last_use : UINT64_MAX;
    });
    const bool has_kernels = chosen->last.kernels == key.kernels;
    const bool deserves_own = recurs(has_kernels ? key.contents : key.kernels);
    const bool has_unused = oldest->last_use == 0;
    const bool lacks_turns =
        !has_kernels && key.length == threshold::longest_chain && entries.size() < threshold::chains_in_turn;
    if (!has_kernels || (deserves_own && has_unused)) chosen = oldest;
    if ((deserves_own && !has_unused) || lacks_turns) want(key.length);
  }
  *chosen = {key, ++uses_};
  return static_cast<std::size_t>(chosen - entries.begin());
}

bool ChainChoice::recurs(std::uint64_t hash) noexcept {
  return std::exchange(recent_[hash % recent_.size()], hash) == hash;
}

void ChainChoice::want(std::size_t length) noexcept {
  // A first chain of a length is always allowed, so that one length cannot take all the room.
  const std::size_t count = by_length_[length].size();
  if (count == 0 ||
      (nodes_ + length <= threshold::most_chain_nodes && count < threshold::most_chains_of_a_length))
    wanted_ = length;
}

}  // namespace cudag::detail
