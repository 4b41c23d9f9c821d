#pragma once

#include <array>
#include <cudag/detail/seen_addresses.hpp>
#include <cudag/launch_config.hpp>
#include <cudag/stream.hpp>
#include <map>
#include <string>
#include <unordered_map>

#include "driver/pending_step.hpp"
#include "driver/stream_watch.hpp"
#include "support/internals.hpp"

// What a program can do between a recorder's call and its launch, with no call of cudag's, that a stream
// would have done after the call's work.

namespace cudag::detail {

/// Notices work in the recorder's stream, and waits for it.
class UnorderedCalls {
 public:
  UnorderedCalls(const Stream& stream, int device) noexcept
      : stream_{Internals::raw(stream)}, device_{device} {}

  void start();
  /// Throws `Errc::capture` if there was such a call since `start`.
  void stop();
  void abandon() noexcept;

 private:
  CUstream stream_;
  int device_;
  OwnedStream blocking_;  // Watched in the place of the legacy default stream, which cannot be captured.
  StreamWatch watch_{device_};
  ErrorLogPosition log_;
};

/// Notices that the memory behind a raw pointer was freed. The driver never gives an allocation's id out
/// again.
class RawAllocations {
 public:
  /// Unless `watched`, it only remembers which addresses it has seen.
  explicit RawAllocations(bool watched) noexcept : watched_{watched} {}

  /// A call has just taken `at`.
  void note(std::uintptr_t at) {
    if (!seen_.contains(at)) look_up(at);
  }
  [[nodiscard]] const SeenAddresses& seen() const noexcept { return seen_; }
  /// Throws `Errc::bad_argument` if an allocation that was noted has been freed.
  void check() const;
  void clear() noexcept;

 private:
  struct Allocation {
    std::uintptr_t begin;
    std::uintptr_t taken;
    unsigned long long id;
  };

  void look_up(std::uintptr_t at);

  bool watched_;
  SeenAddresses seen_;
  std::map<std::uintptr_t, Allocation> by_end_;
  bool any_noted_ = false;
};

/// Notices that `cudaFuncSetAttribute` has given the kernel of a typed call another required cluster size.
class RequiredClusters {
 public:
  explicit RequiredClusters(int device) noexcept : device_{device} {}

  /// `owner` is null for a kernel that was compiled into the program.
  void note(const Resource& kernel, const ResourcePtr* owner) {
    if (recent(&kernel) != &kernel) add(kernel, owner);
  }
  /// Takes the sizes as they are now, and gives the name of a kernel whose size has changed.
  [[nodiscard]] std::optional<std::string> refresh();

 private:
  struct Entry {
    std::optional<std::weak_ptr<const Resource>> owner;
    CUfunction handle;
    Dim cluster;
  };

  const Resource*& recent(const Resource* kernel) noexcept {
    return recent_[address(kernel) / alignof(std::max_align_t) % recent_.size()];
  }
  void add(const Resource& kernel, const ResourcePtr* owner);

  int device_;
  std::array<const Resource*, 64> recent_{};
  std::unordered_map<const Resource*, Entry> kernels_;
};

}  // namespace cudag::detail
