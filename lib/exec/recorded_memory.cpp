#include "exec/recorded_memory.hpp"

namespace cudag::detail {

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
  if (unknown_.load(std::memory_order_relaxed)) footprint->add_unknown();
  for (const ByteRange bytes : leases_.buffers()) footprint->add_written(bytes);
  const std::scoped_lock lock{mutex_};
  for (const ByteRange word : awaited_) footprint->add_awaited(word);
  return footprint;
}

bool RecordedMemory::conflicts_with(const HostAccess& access) const {
  return access.device_variable || footprint()->conflicts_with(access);
}

}  // namespace cudag::detail
