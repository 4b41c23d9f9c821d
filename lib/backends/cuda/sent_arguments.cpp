#include "backends/cuda/sent_arguments.hpp"

#include <algorithm>
#include <cstring>

#include "support/thresholds.hpp"

namespace cudag::detail {
namespace {

constexpr std::uint32_t piece_bytes = ArgumentPiece::most_bytes;

}  // namespace

SentArguments::Copy& SentArguments::copy_of(ExecNodeIndex index) {
  copies_.resize(exec_nodes_);
  return copies_[index];
}

void SentArguments::share(ExecNodeIndex index, std::size_t size, const PatchTarget& target) {
  if (size <= threshold::most_sent_whole) return;
  std::vector<std::uint32_t>& shared = copy_of(index).shared;
  for (auto at = target.offset / piece_bytes * piece_bytes; at < target.offset + target.bytes;
       at += piece_bytes) {
    if (std::ranges::find(shared, at) == shared.end()) shared.push_back(at);
  }
}

void SentArguments::append_changes(ExecNodeIndex index, void* node, std::span<const std::byte> arguments,
                                   std::vector<ArgumentPiece>& pieces) {
  const auto size = static_cast<std::uint32_t>(arguments.size());
  const std::byte* now = arguments.data();
  const auto append = [&](std::uint32_t at) {
    ArgumentPiece& piece = pieces.emplace_back();
    piece.target = {node, at, std::min(piece_bytes, size - at)};
    std::memcpy(piece.value, now + at, piece.target.bytes);
  };
  Copy* copy = size <= threshold::most_sent_whole ? nullptr : &copy_of(index);
  if (copy == nullptr || copy->bytes.size() != size) {
    for (std::uint32_t at = 0; at < size; at += piece_bytes) append(at);
    if (copy != nullptr) copy->bytes.assign(arguments.begin(), arguments.end());
    return;
  }

  std::byte* was = copy->bytes.data();
  for (const std::uint32_t at : copy->shared) {
    if (at < size) was[at] = ~now[at];
  }
  constexpr std::uint32_t stretch = 16 * piece_bytes;
  for (std::uint32_t start = 0; start < size; start += stretch) {
    const std::uint32_t end = std::min(start + stretch, size);
    if (std::memcmp(was + start, now + start, end - start) == 0) continue;
    for (std::uint32_t at = start; at < end; at += piece_bytes) {
      if (at + piece_bytes <= end ? std::memcmp(was + at, now + at, piece_bytes) != 0
                                  : std::memcmp(was + at, now + at, end - at) != 0)
        append(at);
    }
    std::memcpy(was + start, now + start, end - start);
  }
}

}  // namespace cudag::detail
