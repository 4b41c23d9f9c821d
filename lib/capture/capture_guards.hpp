#pragma once

#include <cudag/detail/runtime.hpp>
#include <cudag/error.hpp>
#include <memory>

#include "graph/graph.hpp"

// Mistakes of captured code that the driver lets pass, and that would lose its work.

namespace cudag::detail {

/// Notices work in a default stream during its life. It watches this thread's own, which is a blocking
/// stream, so that the driver refuses the legacy one too. The guards of a thread's open captures share one
/// watch.
class DefaultStreamGuard : boost::noncopyable {
 public:
  /// `device` is current.
  explicit DefaultStreamGuard(int device);
  ~DefaultStreamGuard();

  /// Ends the guard, and says whether there was such work.
  [[nodiscard]] bool finish();

  struct Shared;

 private:
  std::shared_ptr<Shared> shared_;
  std::uint64_t uses_before_ = 0;
};

/// What `check_status` throws, so that it is not taken for an exception of the captured function.
struct FailedStatus final : Error {
  using Error::Error;
};

/// Notices a call of the runtime that failed, and whose error captured code left unread.
class LastErrorGuard {
 public:
  /// Takes an error that is unread already and throws `Errc::capture` for it, since it would hide an equal
  /// one.
  explicit LastErrorGuard(ErrorCalls calls);

  /// Takes such an error from the runtime and gives it, or gives `cudaSuccess`.
  [[nodiscard]] cudaError_t take() const;

 private:
  [[nodiscard]] cudaError_t peek() const { return calls_.peek != nullptr ? calls_.peek() : cudaSuccess; }

  ErrorCalls calls_;
  cudaError_t before_;
};

/// Whether `at` is in this thread's stack beyond `frame`, where the variables of functions that have
/// returned were.
bool is_dead_stack(std::uintptr_t at, std::uintptr_t frame);
[[noreturn]] void refuse_dead_stack(std::string_view operand);

/// Throws `Errc::capture` if one of `nodes` copies to or from there.
void refuse_dead_stack(const Graph& graph, std::span<const NodeId> nodes, std::uintptr_t frame);

/// Whether `at` is host memory that no device knows. A device must be current.
bool is_pageable(const std::byte* at);
[[noreturn]] void refuse_pageable_source();
/// Throws `Errc::capture` if one of `nodes`, or a node inside one, copies from pageable memory.
void refuse_pageable_sources(const Graph& graph, std::span<const NodeId> nodes);

}  // namespace cudag::detail
