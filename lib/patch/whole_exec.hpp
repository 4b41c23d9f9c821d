#pragma once

#include "patch/topology_cache.hpp"

namespace cudag::detail {

enum class MayInstantiate : unsigned char { no, yes };

/// A program and what it was lowered to.
struct LoweredProgram : Cached {
  /// Lets go of what its nodes own, to wait in a cache. Returns false if it is not fit to be kept.
  [[nodiscard]] bool put_aside(Backend& backend) noexcept;

  /// The instance, made again from the program if it was damaged.
  Instance* repaired(Backend& backend) {
    if (damaged) repair(backend);
    return instance.get();
  }

  Program program;
  std::unique_ptr<Instance> instance;
  bool damaged = false;  ///< A patch could not be undone, so the instance must be made again.

 private:
  void repair(Backend& backend);
};

/// A whole graph as one exec.
struct WholeExec final : LoweredProgram {
  std::optional<std::size_t> key;  ///< Made when it is first looked for among others.
};

/// Holds whole shapes, execs in pieces, and the pieces that execs in pieces have replaced.
using ExecCache = TopologyCache<Cached>;

/// The entries of one type, the most recently used first.
template <class Entry>
std::vector<Entry*> entries_of(const ExecCache& cache) {
  std::vector<Entry*> found;
  for (Cached& entry : cache.entries()) {
    if (auto* wanted = dynamic_cast<Entry*>(&entry)) found.push_back(wanted);
  }
  return found;
}

template <class Entry>
std::unique_ptr<Entry> take_from(ExecCache& cache, Entry& entry) noexcept {
  return std::unique_ptr<Entry>{static_cast<Entry*>(cache.take(entry).release())};
}

/// Keeps what no longer runs if it can be kept, and else releases it.
template <class Entry>
void keep_in(ExecCache& cache, std::unique_ptr<Entry> entry, std::size_t nodes, Backend& backend,
             std::uint64_t shape = 0) noexcept {
  if (cache.bound().shapes == 0 || !entry->put_aside(backend)) return cache.drop(std::move(entry));
  cache.keep(std::move(entry), nodes, shape);
}

}  // namespace cudag::detail
