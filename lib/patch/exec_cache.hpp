#pragma once

#include "patch/topology_cache.hpp"

namespace cudag::detail {

/// The cache of one `GraphExec`. Execs of whole graphs and the single pieces that edits have replaced share
/// its bound and its order of eviction.
using ExecCache = TopologyCache<Cached>;

/// Lists the entries in `Entry::cache_section`, the most recently used first.
template <class Entry>
std::vector<Entry*> entries_of(const ExecCache& cache) {
  std::vector<Entry*> found;
  for (Cached& entry : cache.entries()) {
    if (entry.section == Entry::cache_section) found.push_back(static_cast<Entry*>(&entry));
  }
  return found;
}

template <class Entry>
std::unique_ptr<Entry> take_from(ExecCache& cache, Entry& entry) noexcept {
  return std::unique_ptr<Entry>{static_cast<Entry*>(cache.take(entry).release())};
}

/// Caches an entry that no longer runs, or releases it if it cannot be cached. `group` is as for
/// `TopologyCache::keep`.
inline void keep_in(ExecCache& cache, std::unique_ptr<Cached> entry, Backend& backend,
                    std::uint64_t group = 0) noexcept {
  if (cache.bound().topologies == 0 || !entry->put_aside(backend)) return cache.drop(std::move(entry));
  cache.keep(std::move(entry), group);
}

}  // namespace cudag::detail
