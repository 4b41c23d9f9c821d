#pragma once

#include <cudag/detail/runtime.hpp>
#include <cudag/error.hpp>
#include <memory>

#include "graph/graph.hpp"

// Detects mistakes in captured code that the driver does not report, and that would lose some of its work.

namespace cudag::detail {

/// Detects work in a default stream during its lifetime. The guard watches the per-thread default stream,
/// which is a blocking stream, so the driver also refuses calls in the legacy default stream. The guards of a
/// thread's open captures share one watch.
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

/// Detects a CUDA runtime call that failed in captured code, and whose error that code left unread.
class LastErrorGuard {
 public:
  /// If an earlier error is still unread, clears it and throws `Errc::capture`, since it would hide an equal
  /// error in the captured code.
  explicit LastErrorGuard(ErrorCalls calls);

  /// Clears and returns an error that has appeared since construction, or returns `cudaSuccess`.
  [[nodiscard]] cudaError_t take() const;

 private:
  [[nodiscard]] cudaError_t peek() const { return calls_.peek != nullptr ? calls_.peek() : cudaSuccess; }

  ErrorCalls calls_;
  cudaError_t before_;
};

/// Whether `at` is in this thread's stack below `frame`, where the variables of functions that
/// have returned were.
bool is_dead_stack(std::uintptr_t at, std::uintptr_t frame);
[[noreturn]] void refuse_dead_stack(std::string_view operand);

/// Throws `Errc::capture` if one of `nodes` copies to or from the stack below `frame`.
void refuse_dead_stack(const Graph& graph, std::span<const NodeId> nodes, std::uintptr_t frame);

/// Whether `at` is host memory that is neither pinned nor managed. A device must be current.
bool is_pageable(const std::byte* at);
[[noreturn]] void refuse_pageable_source();
/// Throws `Errc::capture` if one of `nodes`, or a node inside one, copies from pageable memory.
void refuse_pageable_sources(const Graph& graph, std::span<const NodeId> nodes);

}  // namespace cudag::detail
