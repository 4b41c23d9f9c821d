// The linker's --wrap sends a program's calls of the runtime here, and names the runtime's own `__real_`.

#include <cudag/detail/divert.hpp>

namespace {

using cudag::detail::divert;
using cudag::detail::note_wait;
using cudag::detail::RuntimeLaunch;
using cudag::detail::stop_diverting;

[[gnu::constructor(101)]] void announce() noexcept { cudag::detail::announce_interception(); }

cudaStream_t as_given(cudaStream_t stream) noexcept { return stream; }
cudaStream_t per_thread(cudaStream_t stream) noexcept {
  return stream == nullptr ? cudaStreamPerThread : stream;
}

bool divert_symbol(const void* symbol, cudaLaunchConfig_t config, cudaStream_t stream,
                   void** arguments) noexcept {
  config.stream = stream;
  return divert({symbol, &cudaGetFuncBySymbol, {&cudaPeekAtLastError, &cudaGetLastError}, config, arguments});
}

}  // namespace

// Each entry point has a twin for files in which stream 0 is the thread's own. The stubs of CUDA 13 call
// __cudaLaunchKernel, which older runtimes lack, so that reference is weak.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,bugprone-macro-parentheses)
#define CUDAG_WRAP(suffix, meant)                                                                          \
  cudaError_t __real_cudaLaunchKernel##suffix(const void*, dim3, dim3, void**, size_t, cudaStream_t);      \
  cudaError_t __real_cudaLaunchKernelExC##suffix(const cudaLaunchConfig_t*, const void*, void**);          \
  cudaError_t __real_cudaStreamSetAttribute##suffix(cudaStream_t, cudaLaunchAttributeID,                   \
                                                    const cudaLaunchAttributeValue*);                      \
  cudaError_t __real_cudaStreamWaitEvent##suffix(cudaStream_t, cudaEvent_t, unsigned);                     \
  [[gnu::weak]] cudaError_t __real___cudaLaunchKernel##suffix(cudaKernel_t, dim3, dim3, void**, size_t,    \
                                                              cudaStream_t);                               \
                                                                                                           \
  cudaError_t __wrap_cudaLaunchKernel##suffix(const void* symbol, dim3 grid, dim3 block, void** arguments, \
                                              size_t shared, cudaStream_t stream) {                        \
    if (divert_symbol(symbol, {grid, block, shared, stream, nullptr, 0}, meant(stream), arguments))        \
      return cudaSuccess;                                                                                  \
    return __real_cudaLaunchKernel##suffix(symbol, grid, block, arguments, shared, stream);                \
  }                                                                                                        \
  cudaError_t __wrap_cudaLaunchKernelExC##suffix(const cudaLaunchConfig_t* config, const void* symbol,     \
                                                 void** arguments) {                                       \
    if (config != nullptr && divert_symbol(symbol, *config, meant(config->stream), arguments))             \
      return cudaSuccess;                                                                                  \
    return __real_cudaLaunchKernelExC##suffix(config, symbol, arguments);                                  \
  }                                                                                                        \
  cudaError_t __wrap___cudaLaunchKernel##suffix(cudaKernel_t kernel, dim3 grid, dim3 block,                \
                                                void** arguments, size_t shared, cudaStream_t stream) {    \
    if (divert(RuntimeLaunch{                                                                              \
            kernel, nullptr, {}, {grid, block, shared, meant(stream), nullptr, 0}, arguments}))            \
      return cudaSuccess;                                                                                  \
    return __real___cudaLaunchKernel##suffix(kernel, grid, block, arguments, shared, stream);              \
  }                                                                                                        \
  cudaError_t __wrap_cudaStreamWaitEvent##suffix(cudaStream_t stream, cudaEvent_t event, unsigned flags) { \
    note_wait(meant(stream));                                                                              \
    return __real_cudaStreamWaitEvent##suffix(stream, event, flags);                                       \
  }                                                                                                        \
  cudaError_t __wrap_cudaStreamSetAttribute##suffix(cudaStream_t stream, cudaLaunchAttributeID id,         \
                                                    const cudaLaunchAttributeValue* value) {               \
    stop_diverting(meant(stream));                                                                         \
    return __real_cudaStreamSetAttribute##suffix(stream, id, value);                                       \
  }

extern "C" {
CUDAG_WRAP(, as_given)
CUDAG_WRAP(_ptsz, per_thread)
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,bugprone-macro-parentheses)
