#pragma once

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

  std::shared_ptr<const Fence> fence;
  Retired* next = nullptr;
};

}  // namespace cudag::detail
