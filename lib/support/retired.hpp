#pragma once

#include <cuda_runtime_api.h>

#include <boost/core/noncopyable.hpp>
#include <cstdint>
#include <memory>

namespace cudag::detail {

/// Marks a point in some queue of work.
class Fence : boost::noncopyable {
 public:
  virtual ~Fence() = default;

  /// Whether the work before the fence has finished. Also true after a fault, when that work will never run.
  [[nodiscard]] virtual bool passed() const noexcept = 0;
  /// Throws if the work has failed.
  virtual void wait_until_passed() const = 0;

  /// A lane identifies a queue (0 means unknown), and a turn is a position in that queue. Fences of one lane
  /// are expected to pass in the order of their turns, so a fence is not polled until the earlier
  /// ones have passed.
  std::uint64_t lane = 0;
  std::uint64_t turn = 0;
};

/// The base of an object that is no longer needed, but that queued work may use until `fence` has passed. The
/// list link is a member, so that retiring the object cannot fail.
class Retired : boost::noncopyable {
 public:
  virtual ~Retired() = default;

  /// Releases the memory that is freed in the stream order of `stream`, which received the last launch. Such
  /// memory need not wait for the fence.
  virtual void drop_ordered_in(cudaStream_t /*stream*/) noexcept {}

  std::shared_ptr<const Fence> fence;
  Retired* next = nullptr;
};

}  // namespace cudag::detail
