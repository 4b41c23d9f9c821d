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

  /// True also after a fault, when the work will never run.
  [[nodiscard]] virtual bool passed() const noexcept = 0;
  /// Throws if the work has failed.
  virtual void wait_until_passed() const = 0;

  /// Fences with the same lane, if it is not 0, are expected to pass in the order of their turns. One is not
  /// asked while an earlier one has not passed.
  std::uint64_t lane = 0;
  std::uint64_t turn = 0;
};

/// Something that queued work may still use. It carries its own list link, so that retiring it
/// cannot fail.
class Retired : boost::noncopyable {
 public:
  virtual ~Retired() = default;

  /// Lets go of the memory that is freed in the order of `stream`, where its last launch went. That memory
  /// need not wait for the fence.
  virtual void drop_ordered_in(cudaStream_t /*stream*/) noexcept {}

  std::shared_ptr<const Fence> fence;
  Retired* next = nullptr;
};

}  // namespace cudag::detail
