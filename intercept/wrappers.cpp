// The linker's --wrap sends a program's calls of the runtime here, and names the runtime's own `__real_`.

#include <cudag/detail/batching.hpp>

#include "packages.hpp"

// CUDA 12 gives this name to the function that ends in _v2.
#undef cudaStreamGetCaptureInfo

bool cudag_diverts = false;
bool cudag_batches = false;

namespace {

using namespace cudag::detail;

cudaStream_t as_given(cudaStream_t stream) noexcept { return stream; }
cudaStream_t per_thread(cudaStream_t stream) noexcept {
  return stream == nullptr ? cudaStreamPerThread : stream;
}

RuntimeLaunch by_symbol(const void* symbol, cudaLaunchConfig_t config, cudaStream_t stream,
                        void** arguments) noexcept {
  config.stream = stream;
  return {symbol, &cudaGetFuncBySymbol, {&cudaPeekAtLastError, &cudaGetLastError}, config, arguments};
}

template <class Real>
cudaError_t launch(const RuntimeLaunch& launch, const Real& real) {
  if (cudag_diverts && divert(launch)) return cudaSuccess;
  return cudag_batches ? batch_launch(launch, RealCall{real}) : real();
}

template <class Real>
cudaError_t transfer(const RuntimeTransfer& transfer, const Real& real) {
  return cudag_batches ? batch_transfer(transfer, RealCall{real}) : real();
}

template <class Real>
cudaError_t wait(std::optional<cudaStream_t> stream, const Real& real) {
  if (cudag_diverts) note_host_wait(stream);
  return cudag_batches ? batch_wait(stream, RealCall{real}) : real();
}

/// Each `Real` is the lambda of one wrapper, and so has its own `CallSite`.
template <class Real>
cudaError_t pass(const char* name, const Real& real) {
  if (!cudag_batches) return real();
  static CallSite site{nullptr, name};
  return pass_on(site, RealCall{real});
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

#define CUDAG_REAL(name, arguments) [&] { return __real_##name arguments; }

// A call that is passed on, after `hook` has told the recorders of it.
#define CUDAG_WRAP_NOTED(name, hook, arguments, ...) \
  CUDAG_WRAP(name, __VA_ARGS__) {                    \
    if (cudag_diverts) hook;                         \
    return pass(#name, CUDAG_REAL(name, arguments)); \
  }

// A call that only has to come after the recorded calls of `stream`.
#define CUDAG_WRAP_ORDERED(name, stream, arguments, ...) \
  CUDAG_WRAP_NOTED(name, launch_pending_calls(stream), arguments, __VA_ARGS__)

// A call that reads `graph`, which may be that of a capture.
#define CUDAG_WRAP_READING(name, arguments, ...) \
  CUDAG_WRAP_NOTED(name, note_graph_use(graph, GraphUse::reads), arguments, __VA_ARGS__)

#define CUDAG_WRAP_CAPTURE_INFO(name, meant, arguments, ...)                                               \
  CUDAG_WRAP_NOTED(                                                                                        \
      name, if (graph != nullptr || count != nullptr) note_capture_query(meant(stream), count != nullptr), \
      arguments, cudaStream_t stream, cudaStreamCaptureStatus* status, unsigned long long* id,             \
      cudaGraph_t* graph, __VA_ARGS__)

// The calls that take a stream. Each has a twin for files in which stream 0 is the thread's own.
#define CUDAG_WRAP_STREAM_CALLS(suffix, meant)                                                               \
  CUDAG_WRAP(cudaLaunchKernel##suffix, const void* symbol, dim3 grid, dim3 block, void** arguments,          \
             size_t shared, cudaStream_t stream) {                                                           \
    return launch(by_symbol(symbol, {grid, block, shared, stream, nullptr, 0}, meant(stream), arguments),    \
                  CUDAG_REAL(cudaLaunchKernel##suffix, (symbol, grid, block, arguments, shared, stream)));   \
  }                                                                                                          \
  CUDAG_WRAP(cudaLaunchKernelExC##suffix, const cudaLaunchConfig_t* config, const void* symbol,              \
             void** arguments) {                                                                             \
    const auto real = CUDAG_REAL(cudaLaunchKernelExC##suffix, (config, symbol, arguments));                  \
    if (config == nullptr) return pass("cudaLaunchKernelExC", real);                                         \
    return launch(by_symbol(symbol, *config, meant(config->stream), arguments), real);                       \
  }                                                                                                          \
  CUDAG_WRAP(__cudaLaunchKernel##suffix, cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments,       \
             size_t shared, cudaStream_t stream) {                                                           \
    return launch({kernel, nullptr, {}, {grid, block, shared, meant(stream), nullptr, 0}, arguments},        \
                  CUDAG_REAL(__cudaLaunchKernel##suffix, (kernel, grid, block, arguments, shared, stream))); \
  }                                                                                                          \
  CUDAG_WRAP(cudaStreamSynchronize##suffix, cudaStream_t stream) {                                           \
    return wait(meant(stream), CUDAG_REAL(cudaStreamSynchronize##suffix, (stream)));                         \
  }                                                                                                          \
  CUDAG_WRAP(cudaMemsetAsync##suffix, void* to, int value, size_t bytes, cudaStream_t stream) {              \
    if (cudag_diverts) launch_pending_calls(meant(stream));                                                  \
    return transfer(                                                                                         \
        {.to = to, .bytes = bytes, .stream = meant(stream), .fill = static_cast<std::byte>(value)},          \
        CUDAG_REAL(cudaMemsetAsync##suffix, (to, value, bytes, stream)));                                    \
  }                                                                                                          \
  CUDAG_WRAP(cudaMemcpyAsync##suffix, void* to, const void* from, size_t bytes, cudaMemcpyKind kind,         \
             cudaStream_t stream) {                                                                          \
    if (cudag_diverts) from = note_copy(from, bytes, meant(stream));                                         \
    return transfer(                                                                                         \
        {to, from, bytes, kind, meant(stream), false, {}, &__real_cudaStreamSynchronize##suffix},            \
        CUDAG_REAL(cudaMemcpyAsync##suffix, (to, from, bytes, kind, stream)));                               \
  }                                                                                                          \
  CUDAG_WRAP_NOTED(cudaMemcpyToSymbolAsync##suffix, from = note_copy(from, bytes, meant(stream)),            \
                   (symbol, from, bytes, offset, kind, stream), const void* symbol, const void* from,        \
                   size_t bytes, size_t offset, cudaMemcpyKind kind, cudaStream_t stream)                    \
  CUDAG_WRAP_NOTED(                                                                                          \
      cudaMemcpy2DAsync##suffix,                                                                             \
      from = note_copy(from, height == 0 || width > from_pitch ? 0 : (height - 1) * from_pitch + width,      \
                       meant(stream)),                                                                       \
      (to, to_pitch, from, from_pitch, width, height, kind, stream), void* to, size_t to_pitch,              \
      const void* from, size_t from_pitch, size_t width, size_t height, cudaMemcpyKind kind,                 \
      cudaStream_t stream)                                                                                   \
  CUDAG_WRAP_NOTED(cudaStreamSetAttribute##suffix, stop_diverting(meant(stream)), (stream, id, value),       \
                   cudaStream_t stream, cudaLaunchAttributeID id, const cudaLaunchAttributeValue* value)     \
  CUDAG_WRAP_NOTED(cudaStreamCopyAttributes##suffix, stop_diverting(meant(to)), (to, from), cudaStream_t to, \
                   cudaStream_t from)                                                                        \
  CUDAG_WRAP_CAPTURE_INFO(cudaStreamGetCaptureInfo##suffix, meant,                                           \
                          (stream, status, id, graph, nodes, kinds, count), Nodes nodes, EdgeKinds kinds,    \
                          size_t* count)                                                                     \
  CUDAG_WRAP_CAPTURE_INFO(cudaStreamGetCaptureInfo_v2##suffix, meant,                                        \
                          (stream, status, id, graph, nodes, count), Nodes nodes, size_t* count)             \
  CUDAG_WRAP_CAPTURE_INFO(cudaStreamGetCaptureInfo_v3##suffix, meant,                                        \
                          (stream, status, id, graph, nodes, kinds, count), Nodes nodes, EdgeKinds kinds,    \
                          size_t* count)                                                                     \
  CUDAG_WRAP_NOTED(cudaEventRecord##suffix, note_record(event, meant(stream), cudaEventRecordDefault),       \
                   (event, stream), cudaEvent_t event, cudaStream_t stream)                                  \
  CUDAG_WRAP_NOTED(cudaEventRecordWithFlags##suffix, note_record(event, meant(stream), flags),               \
                   (event, stream, flags), cudaEvent_t event, cudaStream_t stream, unsigned flags)           \
  CUDAG_WRAP_NOTED(cudaStreamWaitEvent##suffix, event = note_wait(meant(stream), event, flags),              \
                   (stream, event, flags), cudaStream_t stream, cudaEvent_t event, unsigned flags)           \
  CUDAG_WRAP_NOTED(cudaStreamQuery##suffix, note_host_wait(meant(stream)), (stream), cudaStream_t stream)    \
  CUDAG_WRAP_ORDERED(cudaMallocAsync##suffix, meant(stream), (memory, bytes, stream), void** memory,         \
                     size_t bytes, cudaStream_t stream)                                                      \
  CUDAG_WRAP_ORDERED(cudaFreeAsync##suffix, meant(stream), (memory, stream), void* memory,                   \
                     cudaStream_t stream)                                                                    \
  CUDAG_WRAP_ORDERED(cudaLaunchHostFunc##suffix, meant(stream), (stream, function, data),                    \
                     cudaStream_t stream, cudaHostFn_t function, void* data)

// The calls that work in stream 0.
#define CUDAG_WRAP_BLOCKING_CALLS(suffix, meant)                                                             \
  CUDAG_WRAP(cudaMemset##suffix, void* to, int value, size_t bytes) {                                        \
    if (cudag_diverts) launch_pending_calls(meant(nullptr));                                                 \
    return transfer(                                                                                         \
        {.to = to, .bytes = bytes, .stream = meant(nullptr), .fill = static_cast<std::byte>(value)},         \
        CUDAG_REAL(cudaMemset##suffix, (to, value, bytes)));                                                 \
  }                                                                                                          \
  CUDAG_WRAP(cudaMemcpy##suffix, void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {            \
    if (cudag_diverts) launch_pending_calls(meant(nullptr));                                                 \
    return transfer({to, from, bytes, kind, meant(nullptr), true, {}, &__real_cudaStreamSynchronize},        \
                    CUDAG_REAL(cudaMemcpy##suffix, (to, from, bytes, kind)));                                \
  }                                                                                                          \
  CUDAG_WRAP_ORDERED(cudaMemcpyToSymbol##suffix, meant(nullptr), (symbol, from, bytes, offset, kind),        \
                     const void* symbol, const void* from, size_t bytes, size_t offset, cudaMemcpyKind kind) \
  CUDAG_WRAP_ORDERED(cudaMemcpyFromSymbol##suffix, meant(nullptr), (to, symbol, bytes, offset, kind),        \
                     void* to, const void* symbol, size_t bytes, size_t offset, cudaMemcpyKind kind)

#define CUDAG_WRAP_FREE(name)                                                    \
  CUDAG_WRAP(name, void* memory) {                                               \
    if (cudag_diverts && defer_free(memory, &__real_##name)) return cudaSuccess; \
    return pass(#name, CUDAG_REAL(name, (memory)));                              \
  }

extern "C" {
CUDAG_WRAP_STREAM_CALLS(, as_given)
CUDAG_WRAP_STREAM_CALLS(_ptsz, per_thread)
CUDAG_WRAP_BLOCKING_CALLS(, as_given)
CUDAG_WRAP_BLOCKING_CALLS(_ptds, per_thread)
CUDAG_WRAP_FREE(cudaFree)
CUDAG_WRAP_FREE(cudaFreeHost)
CUDAG_WRAP_NOTED(cudaMalloc, note_allocation(), (memory, bytes), void** memory, size_t bytes)
CUDAG_WRAP_NOTED(cudaMallocHost, note_allocation(), (memory, bytes), void** memory, size_t bytes)
CUDAG_WRAP_NOTED(cudaHostAlloc, note_allocation(), (memory, bytes, flags), void** memory, size_t bytes,
                 unsigned flags)
CUDAG_WRAP_NOTED(cudaEventSynchronize, note_host_use(event), (event), cudaEvent_t event)
CUDAG_WRAP_NOTED(cudaEventQuery, note_host_use(event), (event), cudaEvent_t event)
CUDAG_WRAP_NOTED(cudaEventDestroy, note_host_use(event), (event), cudaEvent_t event)
CUDAG_WRAP_NOTED(cudaStreamDestroy, note_stream_destruction(stream), (stream), cudaStream_t stream)
CUDAG_WRAP_NOTED(cudaFuncSetAttribute, note_function_attribute(attribute, value), (symbol, attribute, value),
                 const void* symbol, cudaFuncAttribute attribute, int value)
CUDAG_WRAP_NOTED(cudaGraphGetNodes,
                 note_graph_use(graph, nodes == nullptr ? GraphUse::counts_nodes : GraphUse::reads),
                 (graph, nodes, count), cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* count)
CUDAG_WRAP_NOTED(cudaGraphRetainUserObject, note_graph_use(graph, GraphUse::retains_object),
                 (graph, object, count, flags), cudaGraph_t graph, cudaUserObject_t object, unsigned count,
                 unsigned flags)
CUDAG_WRAP_READING(cudaGraphGetRootNodes, (graph, nodes, count), cudaGraph_t graph, cudaGraphNode_t* nodes,
                   size_t* count)
// CUDA 12 gives the first of these no edge data, so its fourth argument is the count.
CUDAG_WRAP_READING(cudaGraphGetEdges, (graph, from, to, fourth, fifth), cudaGraph_t graph,
                   cudaGraphNode_t* from, cudaGraphNode_t* to, void* fourth, void* fifth)
CUDAG_WRAP_READING(cudaGraphGetEdges_v2, (graph, from, to, kinds, count), cudaGraph_t graph,
                   cudaGraphNode_t* from, cudaGraphNode_t* to, cudaGraphEdgeData* kinds, size_t* count)
CUDAG_WRAP_READING(cudaGraphClone, (clone, graph), cudaGraph_t* clone, cudaGraph_t graph)
CUDAG_WRAP_READING(cudaGraphDebugDotPrint, (graph, path, flags), cudaGraph_t graph, const char* path,
                   unsigned flags)

CUDAG_WRAP(cudaDeviceSynchronize) { return wait(std::nullopt, CUDAG_REAL(cudaDeviceSynchronize, ())); }
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,bugprone-macro-parentheses)
