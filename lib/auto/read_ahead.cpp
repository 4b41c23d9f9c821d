#include "auto/read_ahead.hpp"

#include <algorithm>

namespace cudag::detail {

std::span<const ReadAhead::Read> ReadAhead::begin(std::uint64_t place) {
  end();
  current_ = &places_[place % places_.size()];
  if (current_->hash != place) *current_ = {place, {}, {}};
  if (current_->last == current_->before_last) fetched_ = current_->last;
  current_->before_last = current_->last;
  current_->last.clear();
  return {fetched_.data(), fetched_.size()};
}

std::optional<std::size_t> ReadAhead::find(const void* from, std::size_t bytes) {
  constexpr std::size_t alignment = 16;
  if (current_ == nullptr) return std::nullopt;
  Reads& seen = current_->last;
  const std::size_t offset =
      seen.empty() ? 0 : (seen.back().offset + seen.back().bytes + alignment - 1) / alignment * alignment;
  if (seen.size() < threshold::most_reads_ahead && offset + bytes <= threshold::host_copy_bytes)
    seen.push_back({from, bytes, offset});
  const auto found = std::ranges::find_if(
      fetched_, [&](const Read& read) { return read.from == from && read.bytes == bytes; });
  return found != fetched_.end() ? std::optional{found->offset} : std::nullopt;
}

}  // namespace cudag::detail
