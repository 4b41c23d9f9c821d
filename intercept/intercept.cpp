// The linker's --wrap sends a program's calls of the runtime here, and names the runtime's own `__real_`.

#include <cudag/detail/divert.hpp>

namespace {

using namespace cudag::detail;

[[gnu::constructor(101)]] void announce() noexcept { announce_interception(); }

cudaStream_t as_given(cudaStream_t stream) noexcept { return stream; }
cudaStream_t per_thread(cudaStream_t stream) noexcept {
  return stream == nullptr ? cudaStreamPerThread : stream;
}

bool divert_symbol(const void* symbol, cudaLaunchConfig_t config, cudaStream_t stream,
                   void** arguments) noexcept {
  config.stream = stream;
  return divert({symbol, &cudaGetFuncBySymbol, {&cudaPeekAtLastError, &cudaGetLastError}, config, arguments});
}

/// The last nodes of a capture, and the kinds of their edges.
using Nodes = const cudaGraphNode_t**;
using EdgeKinds = const cudaGraphEdgeData**;

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,bugprone-macro-parentheses)

// Declares the runtime's function, and begins its wrapper. The reference is weak, since no runtime has all of
// these. The wrapper is protected: GNU ld also wraps the references of a shared library that is linked beside
// it, and refuses to bind those to a hidden symbol.
#define CUDAG_WRAP(name, ...)                                                       \
  [[gnu::weak, gnu::visibility("default")]] cudaError_t __real_##name(__VA_ARGS__); \
  [[gnu::visibility("protected")]] cudaError_t __wrap_##name(__VA_ARGS__)

// A call that only has to come after the recorded calls of `stream`.
#define CUDAG_WRAP_ORDERED(name, stream, arguments, ...) \
  CUDAG_WRAP(name, __VA_ARGS__) {                        \
    launch_pending_calls(stream);                        \
    return __real_##name arguments;                      \
  }

// The calls that take a stream. Each has a twin for files in which stream 0 is the thread's own.
#define CUDAG_WRAP_STREAM_CALLS(suffix, meant)                                                             \
  CUDAG_WRAP(cudaLaunchKernel##suffix, const void* symbol, dim3 grid, dim3 block, void** arguments,        \
             size_t shared, cudaStream_t stream) {                                                         \
    if (divert_symbol(symbol, {grid, block, shared, stream, nullptr, 0}, meant(stream), arguments))        \
      return cudaSuccess;                                                                                  \
    return __real_cudaLaunchKernel##suffix(symbol, grid, block, arguments, shared, stream);                \
  }                                                                                                        \
  CUDAG_WRAP(cudaLaunchKernelExC##suffix, const cudaLaunchConfig_t* config, const void* symbol,            \
             void** arguments) {                                                                           \
    if (config != nullptr && divert_symbol(symbol, *config, meant(config->stream), arguments))             \
      return cudaSuccess;                                                                                  \
    return __real_cudaLaunchKernelExC##suffix(config, symbol, arguments);                                  \
  }                                                                                                        \
  CUDAG_WRAP(__cudaLaunchKernel##suffix, cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments,     \
             size_t shared, cudaStream_t stream) {                                                         \
    if (divert({kernel, nullptr, {}, {grid, block, shared, meant(stream), nullptr, 0}, arguments}))        \
      return cudaSuccess;                                                                                  \
    return __real___cudaLaunchKernel##suffix(kernel, grid, block, arguments, shared, stream);              \
  }                                                                                                        \
  CUDAG_WRAP(cudaStreamSetAttribute##suffix, cudaStream_t stream, cudaLaunchAttributeID id,                \
             const cudaLaunchAttributeValue* value) {                                                      \
    stop_diverting(meant(stream));                                                                         \
    return __real_cudaStreamSetAttribute##suffix(stream, id, value);                                       \
  }                                                                                                        \
  CUDAG_WRAP(cudaStreamCopyAttributes##suffix, cudaStream_t to, cudaStream_t from) {                       \
    stop_diverting(meant(to));                                                                             \
    return __real_cudaStreamCopyAttributes##suffix(to, from);                                              \
  }                                                                                                        \
  CUDAG_WRAP(cudaStreamGetCaptureInfo##suffix, cudaStream_t stream, cudaStreamCaptureStatus* status,       \
             unsigned long long* id, cudaGraph_t* graph, Nodes nodes, EdgeKinds kinds, size_t* count) {    \
    if (graph != nullptr || count != nullptr) expose_launches(meant(stream));                              \
    return __real_cudaStreamGetCaptureInfo##suffix(stream, status, id, graph, nodes, kinds, count);        \
  }                                                                                                        \
  CUDAG_WRAP(cudaStreamGetCaptureInfo_v2##suffix, cudaStream_t stream, cudaStreamCaptureStatus* status,    \
             unsigned long long* id, cudaGraph_t* graph, Nodes nodes, size_t* count) {                     \
    if (graph != nullptr || count != nullptr) expose_launches(meant(stream));                              \
    return __real_cudaStreamGetCaptureInfo_v2##suffix(stream, status, id, graph, nodes, count);            \
  }                                                                                                        \
  CUDAG_WRAP(cudaStreamGetCaptureInfo_v3##suffix, cudaStream_t stream, cudaStreamCaptureStatus* status,    \
             unsigned long long* id, cudaGraph_t* graph, Nodes nodes, EdgeKinds kinds, size_t* count) {    \
    if (graph != nullptr || count != nullptr) expose_launches(meant(stream));                              \
    return __real_cudaStreamGetCaptureInfo_v3##suffix(stream, status, id, graph, nodes, kinds, count);     \
  }                                                                                                        \
  CUDAG_WRAP(cudaEventRecord##suffix, cudaEvent_t event, cudaStream_t stream) {                            \
    note_record(event, meant(stream), cudaEventRecordDefault);                                             \
    return __real_cudaEventRecord##suffix(event, stream);                                                  \
  }                                                                                                        \
  CUDAG_WRAP(cudaEventRecordWithFlags##suffix, cudaEvent_t event, cudaStream_t stream, unsigned flags) {   \
    note_record(event, meant(stream), flags);                                                              \
    return __real_cudaEventRecordWithFlags##suffix(event, stream, flags);                                  \
  }                                                                                                        \
  CUDAG_WRAP(cudaStreamWaitEvent##suffix, cudaStream_t stream, cudaEvent_t event, unsigned flags) {        \
    return __real_cudaStreamWaitEvent##suffix(stream, note_wait(meant(stream), event, flags), flags);      \
  }                                                                                                        \
  CUDAG_WRAP_ORDERED(cudaStreamSynchronize##suffix, meant(stream), (stream), cudaStream_t stream)          \
  CUDAG_WRAP_ORDERED(cudaStreamQuery##suffix, meant(stream), (stream), cudaStream_t stream)                \
  CUDAG_WRAP_ORDERED(cudaMemsetAsync##suffix, meant(stream), (to, value, bytes, stream), void* to,         \
                     int value, size_t bytes, cudaStream_t stream)                                         \
  CUDAG_WRAP_ORDERED(cudaMallocAsync##suffix, meant(stream), (memory, bytes, stream), void** memory,       \
                     size_t bytes, cudaStream_t stream)                                                    \
  CUDAG_WRAP_ORDERED(cudaFreeAsync##suffix, meant(stream), (memory, stream), void* memory,                 \
                     cudaStream_t stream)                                                                  \
  CUDAG_WRAP_ORDERED(cudaLaunchHostFunc##suffix, meant(stream), (stream, function, data),                  \
                     cudaStream_t stream, cudaHostFn_t function, void* data)                               \
  CUDAG_WRAP(cudaMemcpyAsync##suffix, void* to, const void* from, size_t bytes, cudaMemcpyKind kind,       \
             cudaStream_t stream) {                                                                        \
    return __real_cudaMemcpyAsync##suffix(to, note_copy(from, bytes, meant(stream)), bytes, kind, stream); \
  }                                                                                                        \
  CUDAG_WRAP(cudaMemcpyToSymbolAsync##suffix, const void* symbol, const void* from, size_t bytes,          \
             size_t offset, cudaMemcpyKind kind, cudaStream_t stream) {                                    \
    from = note_copy(from, bytes, meant(stream));                                                          \
    return __real_cudaMemcpyToSymbolAsync##suffix(symbol, from, bytes, offset, kind, stream);              \
  }                                                                                                        \
  CUDAG_WRAP(cudaMemcpy2DAsync##suffix, void* to, size_t to_pitch, const void* from, size_t from_pitch,    \
             size_t width, size_t height, cudaMemcpyKind kind, cudaStream_t stream) {                      \
    from = note_copy(from, height == 0 || width > from_pitch ? 0 : (height - 1) * from_pitch + width,      \
                     meant(stream));                                                                       \
    return __real_cudaMemcpy2DAsync##suffix(to, to_pitch, from, from_pitch, width, height, kind, stream);  \
  }

// The calls that work in stream 0.
#define CUDAG_WRAP_BLOCKING_CALLS(suffix, meant)                                                             \
  CUDAG_WRAP_ORDERED(cudaMemset##suffix, meant(nullptr), (to, value, bytes), void* to, int value,            \
                     size_t bytes)                                                                           \
  CUDAG_WRAP_ORDERED(cudaMemcpy##suffix, meant(nullptr), (to, from, bytes, kind), void* to,                  \
                     const void* from, size_t bytes, cudaMemcpyKind kind)                                    \
  CUDAG_WRAP_ORDERED(cudaMemcpyToSymbol##suffix, meant(nullptr), (symbol, from, bytes, offset, kind),        \
                     const void* symbol, const void* from, size_t bytes, size_t offset, cudaMemcpyKind kind) \
  CUDAG_WRAP_ORDERED(cudaMemcpyFromSymbol##suffix, meant(nullptr), (to, symbol, bytes, offset, kind),        \
                     void* to, const void* symbol, size_t bytes, size_t offset, cudaMemcpyKind kind)

#define CUDAG_WRAP_HOST_USE(name)       \
  CUDAG_WRAP(name, cudaEvent_t event) { \
    note_host_use(event);               \
    return __real_##name(event);        \
  }

#define CUDAG_WRAP_FREE(name)                                                        \
  CUDAG_WRAP(name, void* memory) {                                                   \
    return defer_free(memory, &__real_##name) ? cudaSuccess : __real_##name(memory); \
  }

extern "C" {
CUDAG_WRAP_STREAM_CALLS(, as_given)
CUDAG_WRAP_STREAM_CALLS(_ptsz, per_thread)
CUDAG_WRAP_BLOCKING_CALLS(, as_given)
CUDAG_WRAP_BLOCKING_CALLS(_ptds, per_thread)
CUDAG_WRAP_HOST_USE(cudaEventSynchronize)
CUDAG_WRAP_HOST_USE(cudaEventQuery)
CUDAG_WRAP_HOST_USE(cudaEventDestroy)
CUDAG_WRAP_FREE(cudaFree)
CUDAG_WRAP_FREE(cudaFreeHost)

CUDAG_WRAP(cudaStreamDestroy, cudaStream_t stream) {
  note_stream_destruction(stream);
  return __real_cudaStreamDestroy(stream);
}

CUDAG_WRAP(cudaDeviceSynchronize) {
  launch_pending_calls();
  return __real_cudaDeviceSynchronize();
}

CUDAG_WRAP(cudaFuncSetAttribute, const void* symbol, cudaFuncAttribute attribute, int value) {
  note_function_attribute(attribute);
  return __real_cudaFuncSetAttribute(symbol, attribute, value);
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,bugprone-macro-parentheses)
