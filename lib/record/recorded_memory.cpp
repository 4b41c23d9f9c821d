#include "record/recorded_memory.hpp"

#include "order/uses.hpp"

namespace cudag::detail {

void RecordedMemory::add_hidden_accesses(const Op& call) {
  if (unknown_.load(std::memory_order_relaxed)) return;
  // `BufferKeepAlive` does not list the buffers inside a pack.
  if (call.symbolic() || may_follow_stored_pointers(call)) add_unknown();
  if (call.kind == NodeKind::host && has_unknown_accesses(call))
    unknown_on_host_.store(true, std::memory_order_relaxed);
}

void RecordedMemory::add_embedded(const Graph& graph) {
  add_unknown();
  Footprint footprint;
  footprint.add(graph);
  const std::scoped_lock lock{mutex_};
  for (const ByteRange word : footprint.awaited()) {
    if (std::ranges::count(awaited_, word) == 0) awaited_.push_back(word);
  }
}

std::unique_ptr<Footprint> RecordedMemory::footprint() const {
  auto footprint = std::make_unique<Footprint>();
  footprint->add_kernels();
  if (unknown_.load(std::memory_order_relaxed)) footprint->add_unknown();
  if (unknown_on_host_.load(std::memory_order_relaxed)) footprint->add_unknown_on_host();
  for (const ByteRange bytes : keep_alive_.buffers()) footprint->add_written(bytes);
  const std::scoped_lock lock{mutex_};
  for (const ByteRange word : awaited_) footprint->add_awaited(word);
  return footprint;
}

HostConflict RecordedMemory::conflict_with(const HostAccess& access) const {
  return footprint()->conflict_with(access);
}

}  // namespace cudag::detail
