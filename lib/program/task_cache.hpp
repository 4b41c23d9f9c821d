#pragma once

#include <list>
#include <unordered_map>

#include "program/backend.hpp"

namespace cudag::detail {

/// Finds the captured work of a task by its function and arguments. The cache has the recent captures of
/// tasks that ask to be remembered, and during an update also those that the running programs lend it.
///
/// An entry owns neither its function nor its arguments, and matches only while they exist. A capture has a
/// copy of each argument that is an object.
class TaskCache {
 public:
  struct Capture {
    GraphPtr work;
    std::uint64_t topology = 0;
    bool allocates = false;
  };

  /// Returns the remembered capture of an equal task, with the present values of `Param`s, or else captures
  /// the task. The back end must have been entered.
  Capture of(const Op& task, int device, Backend& backend);

  /// Adds the captures that `program` runs. It must not change before the last `claim`.
  void lend(const Program& program);
  /// Removes and returns a lent capture of an equal task, or returns null. Captured work may own allocations,
  /// so it serves one node only.
  GraphPtr claim(const Op& task, int device);
  void drop_lent() noexcept;

  /// Raises the cache's capacity to at least `count` captures.
  void make_room_for(std::size_t count) noexcept { room_ = std::max(room_, count); }

  /// Forgets the captures that can never match again, since an object among their arguments has gone.
  void forget_expired() noexcept;

  [[nodiscard]] std::size_t captures_made() const noexcept { return made_; }

 private:
  enum class Origin : unsigned char { remembered, lent };

  struct Entry {
    Origin origin;
    std::uint64_t hash;
    int device;
    std::vector<std::byte> fields;
    std::vector<const Resource*> identities = {};
    // Once one of these expires, another object may get its address.
    std::vector<std::weak_ptr<const Resource>> mortal = {};
    // The function, and the arguments that are objects. The plain pointer is set only for one that is never
    // destroyed.
    std::vector<std::pair<const Resource*, std::weak_ptr<const Resource>>> objects = {};
    Capture capture = {};
  };
  using Position = std::list<Entry>::iterator;

  [[nodiscard]] static Entry entry_for(const Work& task, int device, Origin origin);
  [[nodiscard]] static bool is_of(const Entry& entry, const Work& task, int device);
  [[nodiscard]] std::optional<Position> find(const Work& task, int device, Origin origin) const;
  [[nodiscard]] std::list<Entry>& entries(Origin origin) noexcept {
    return origin == Origin::lent ? lent_ : remembered_;
  }
  void add(Entry entry);
  void forget(Position entry) noexcept;

  std::list<Entry> remembered_;  // The most recently used is first.
  std::list<Entry> lent_;
  std::unordered_multimap<std::uint64_t, Position> by_hash_;
  std::size_t room_ = 0;
  std::size_t made_ = 0;
  bool has_objects_ = false;
};

/// Whether a copy of the task would be known to equal it: no argument lacks `==`.
bool has_comparable_arguments(const Op& task);

}  // namespace cudag::detail
