#pragma once

#include <list>
#include <unordered_map>

#include "program/backend.hpp"

namespace cudag::detail {

/// Caches the recent captures of tasks from one update to the next, by function and arguments. An entry owns
/// neither its function nor its buffers, so it matches only the very same ones, and only while they exist. A
/// capture has a copy of each argument that is an object, and serves for as long as something else holds the
/// original.
class TaskCache {
 public:
  struct Capture {
    GraphPtr work;
    std::uint64_t topology = 0;
    bool allocates = false;
  };

  /// Returns the capture of an equal task, with the present values of `Param`s, or else captures the task.
  /// The back end must have been entered.
  Capture of(const Op& task, int device, Backend& backend);

  /// Raises the cache's capacity to at least `count` captures.
  void make_room_for(std::size_t count) noexcept { room_ = std::max(room_, count); }

  /// Forgets the captures that can never match again, since an object among their arguments has gone.
  void forget_expired() noexcept;

  [[nodiscard]] std::size_t captures_made() const noexcept { return made_; }

 private:
  struct Entry {
    std::uint64_t hash;
    int device;
    std::vector<std::byte> fields;
    std::vector<const Resource*> identities;
    // Once one of these expires, another object may get its address.
    std::vector<std::weak_ptr<const Resource>> mortal;
    // The arguments that are objects. The plain pointer is set only for one that is never destroyed.
    std::vector<std::pair<const Resource*, std::weak_ptr<const Resource>>> objects;
    Capture capture;
  };
  using Position = std::list<Entry>::iterator;

  [[nodiscard]] static bool is_of(const Entry& entry, const Work& task, int device);
  void forget(Position entry) noexcept;

  std::list<Entry> entries_;  // The most recently used is first.
  std::unordered_multimap<std::uint64_t, Position> by_hash_;
  std::size_t room_ = 0;
  std::size_t made_ = 0;
  bool has_objects_ = false;
};

/// Whether a copy of the task would be known to equal it: no argument lacks `==`.
bool has_comparable_arguments(const Op& task);

}  // namespace cudag::detail
