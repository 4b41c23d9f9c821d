#pragma once

#include <cudag/detail/replay_key.hpp>
#include <unordered_map>

#include "program/backend.hpp"
#include "record/step_part.hpp"

namespace cudag::detail {

/// The keys that `Recorder::replay` has seen, and the execs of those that recur.
class ReplayCache {
 public:
  struct Entry {
    std::shared_ptr<const void> key;
    const std::type_info* type = nullptr;
    std::shared_ptr<Replay> replay;  ///< Null until the key's work has been captured.
    std::uint64_t last_use = 0;
    bool recurs = false;
    std::size_t evicted_nodes = 0;  ///< The size of an exec that the key has lost for want of room.
  };

  ReplayCache(Backend& backend, std::size_t most_nodes) noexcept
      : backend_{backend}, most_nodes_{most_nodes} {}

  /// Notes a use of `key`. The entry lasts until the next call of `use` or `forget`.
  Entry& use(const ReplayKey& key);

  /// Gives `entry` its exec, and evicts the least recently used until the bound holds, which may include this
  /// one.
  void keep(Entry& entry, std::shared_ptr<Replay> replay) noexcept;

  /// With null, forgets all keys.
  void forget(const ReplayKey* key);

  [[nodiscard]] std::size_t nodes() const noexcept { return nodes_; }
  [[nodiscard]] std::size_t execs() const noexcept { return execs_; }

 private:
  using Entries = std::unordered_multimap<std::size_t, Entry>;

  [[nodiscard]] Entries::iterator find(const ReplayKey& key);
  void release(Entry& entry) noexcept;

  Backend& backend_;
  std::size_t most_nodes_;
  Entries entries_;
  std::size_t nodes_ = 0;
  std::size_t execs_ = 0;
  std::uint64_t uses_ = 0;
};

}  // namespace cudag::detail
