#pragma once

#include <cudag/auto.h>

#include <cudag/detail/call_site.hpp>
#include <cudag/detail/divert.hpp>
#include <optional>

// The hooks that cudag-auto calls. That library is linked into the program, and so uses the program's own
// CUDA runtime.

namespace cudag::detail {

/// The call that the program made, for a hook to make if it does not take the call itself.
class RealCall {
 public:
  template <class Call>
  explicit RealCall(const Call& call) noexcept
      : object_{&call}, invoke_{[](const void* object) { return (*static_cast<const Call*>(object))(); }} {}

  cudaError_t operator()() const { return invoke_(object_); }

 private:
  const void* object_;
  cudaError_t (*invoke_)(const void*);
};

/// A one-dimensional copy, or a fill of bytes.
struct RuntimeTransfer {
  void* to = nullptr;
  const void* from = nullptr;
  std::size_t bytes = 0;
  cudaMemcpyKind kind = cudaMemcpyDefault;
  cudaStream_t stream = nullptr;
  bool blocks = false;              ///< The call is the one without "Async".
  std::optional<std::byte> fill{};  ///< Set for a fill, which has no `from` and no `kind`.
  cudaError_t (*wait)(cudaStream_t) = nullptr;
};

/// The runtime of the program or shared object that calls `start_batching`.
struct LinkedRuntime {
  const void* wrappers;  ///< Any address in that object.
  int version;
  int newest_known;  ///< The wrappers cover all functions of the runtimes up to this version.
};

/// Returns whether the wrappers are to call the other hooks.
CUDAG_API bool start_batching(const LinkedRuntime& runtime) noexcept;

CUDAG_API cudaError_t batch_launch(const RuntimeLaunch& launch, RealCall real) noexcept;
CUDAG_API cudaError_t batch_transfer(const RuntimeTransfer& transfer, RealCall real) noexcept;
/// Without a stream, the wait is for the device.
CUDAG_API cudaError_t batch_wait(std::optional<cudaStream_t> stream, RealCall real) noexcept;
CUDAG_API cudaError_t pass_on(CallSite& site, RealCall real) noexcept;

/// Does the same as `pass_on` for a function of any signature. A thunk jumps here with the arguments in
/// place, and with the address of a `CallSite` in r11.
CUDAG_API void call_through();

CUDAG_API void flush_batch() noexcept;
CUDAG_API void enable_batching(bool on) noexcept;
CUDAG_API cudag_auto_counts batching_counts() noexcept;

}  // namespace cudag::detail
