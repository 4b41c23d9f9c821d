#pragma once

#include <cudag/detail/runtime.hpp>
#include <cudag/error.hpp>

#include "graph/graph.hpp"

// Mistakes of captured code that the driver lets pass, and that would lose its work.

namespace cudag::detail {

/// Notices work in a default stream during its life. It captures this thread's own, which is a blocking
/// stream, so that the driver refuses the legacy one too.
class DefaultStreamGuard : boost::noncopyable {
 public:
  /// `device` is current. The guard does nothing if that stream is being captured already.
  explicit DefaultStreamGuard(int device);
  ~DefaultStreamGuard();

  /// Ends the watch. Throws `Errc::capture` if there was such work.
  void finish();

 private:
  int device_;
  bool watching_;
};

/// What `check_status` throws, so that it is not taken for an exception of the captured function.
struct FailedStatus final : Error {
  using Error::Error;
};

/// Notices a call of the runtime that failed, and whose error captured code left unread.
class LastErrorGuard {
 public:
  explicit LastErrorGuard(ErrorCalls calls) : calls_{calls}, before_{peek()} {}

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

}  // namespace cudag::detail
