#include "backends/capture/capture_guards.hpp"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <cudag/detail/status.hpp>

#include "backends/owned_graph.hpp"
#include "driver/context.hpp"
#include "kinds/fields.hpp"
#include "support/fail.hpp"
#include "support/wording.hpp"

namespace cudag::detail {
namespace {

/// The first address of this thread's stack, and just past the last.
std::pair<std::uintptr_t, std::uintptr_t> own_stack() {
  pthread_attr_t attributes;
  void* start = nullptr;
  std::size_t size = 0;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return {};
  pthread_attr_getstack(&attributes, &start, &size);
  pthread_attr_destroy(&attributes);
  return {address(start), address(start) + size};
}

/// The libraries' headers are not at hand, so their statuses are known by name. A program's own enum may
/// mean anything.
bool is_status(std::string_view name) {
  constexpr std::array makers{"cuda",      "cublas", "cufft",  "curand",   "cusparse",
                              "cusolver",  "cudnn",  "cudss",  "cutensor", "custatevec",
                              "cutlass::", "nvcomp", "nvjpeg", "nccl",     "Npp"};
  constexpr std::array endings{"Status", "Result", "Error", "Error_enum"};
  if (name.ends_with("_t")) name.remove_suffix(2);
  return !name.starts_with("cudag") &&
         std::ranges::any_of(makers, [name](auto maker) { return name.starts_with(maker); }) &&
         std::ranges::any_of(endings, [name](auto ending) { return name.ends_with(ending); });
}

}  // namespace

DefaultStreamGuard::DefaultStreamGuard(int device)
    : device_{device}, watching_{!is_capturing(CU_STREAM_PER_THREAD)} {
  if (watching_) cu::StreamBeginCapture(CU_STREAM_PER_THREAD, CU_STREAM_CAPTURE_MODE_RELAXED);
}

DefaultStreamGuard::~DefaultStreamGuard() {
  if (watching_) quietly_on(device_, [this] { finish(); });
}

void DefaultStreamGuard::finish() {
  if (!std::exchange(watching_, false)) return;
  CUgraph captured = nullptr;
  std::size_t nodes = 0;
  if (cu::StreamEndCapture.attempt(CU_STREAM_PER_THREAD, &captured) == CUDA_SUCCESS) {
    cu::GraphGetNodes(OwnedGraph{captured, {device_}}.get(), nullptr, &nodes);
    if (nodes == 0) return;
  }
  fail(Errc::capture, "the capture failed: a call went to the default stream or waited for the device, and ",
       "would not be in the graph. Give every launch, copy and library handle the stream of the capture");
}

cudaError_t LastErrorGuard::take() const {
  const cudaError_t error = peek();
  // These only answer a question, or say that something was done before.
  const bool harmless = error == cudaErrorNotReady || error == cudaErrorPeerAccessAlreadyEnabled ||
                        error == cudaErrorHostMemoryAlreadyRegistered;
  if (error == before_ || harmless) return cudaSuccess;
  if (calls_.take != nullptr) calls_.take();
  return error;
}

bool is_dead_stack(std::uintptr_t at, std::uintptr_t frame) {
  thread_local const auto stack = own_stack();
  // A fibre has a stack of its own.
  return frame < stack.second && at >= stack.first && at < frame;
}

void refuse_dead_stack(std::string_view operand) {
  fail(Errc::capture, "the capture failed: ", operand,
       " is a variable of the captured function, which is gone when the graph runs. Pass the value to a ",
       "kernel, or keep it in a Buffer on Host{}");
}

void refuse_dead_stack(const Graph& graph, std::span<const NodeId> nodes, std::uintptr_t frame) {
  for (const NodeId node : nodes) {
    const Op& op = graph[node.slot].op;
    if (op.kind != NodeKind::copy) continue;
    const Work work{&op, op.fields.data()};
    for (const auto& [side, region] :
         {std::pair{"destination", target_of(work)}, {"source", source_of(work)}}) {
      if (is_dead_stack(address(region.data), frame))
        refuse_dead_stack(text("the ", side, " of ", graph.label(node.slot)));
    }
  }
}

void check_status(const std::type_info& type, long long value) {
  const std::string name = type_name(type);
  const bool warning = name == "NppStatus" && value > 0;
  if (warning || !is_status(name)) return;
  // The runtime and the driver number their errors alike.
  const int code = name.starts_with("cudaError") ? static_cast<int>(value) : 0;
  throw FailedStatus{Errc::capture,
                     text("the captured function returned ",
                          code != 0 ? describe(static_cast<CUresult>(code)) : text(name, " ", value),
                          ", so some of its work may be missing"),
                     code};
}

}  // namespace cudag::detail
