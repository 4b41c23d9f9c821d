#include "capture/capture_guards.hpp"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <cudag/detail/status.hpp>
#include <mutex>
#include <thread>
#include <vector>

#include "driver/context.hpp"
#include "driver/owned_graph.hpp"
#include "driver/stream_watch.hpp"
#include "kinds/fields.hpp"
#include "memory/memory.hpp"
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

/// Whether `name` is the status type of a CUDA library. The libraries' headers are not available here, so the
/// types are recognised by name. Other enums are ignored, since their values may mean anything.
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

/// Whether `error` is a success, the result of a query, or a notice that something was already done.
bool is_harmless(cudaError_t error) noexcept {
  return error == cudaSuccess || error == cudaErrorNotReady || error == cudaErrorPeerAccessAlreadyEnabled ||
         error == cudaErrorHostMemoryAlreadyRegistered;
}

void refuse_pageable_sources_in(const NodeRecord& record) {
  // In unresolved fields, the address of a graph buffer or a CUDA array is null, and so is not pageable.
  if (record.op.kind == NodeKind::copy && is_pageable(source_of({&record.op, record.op.fields.data()}).data))
    refuse_pageable_source();
  for (const GraphPtr& body : record.bodies())
    body->for_each_node([](std::uint32_t, const NodeRecord& inner) { refuse_pageable_sources_in(inner); });
}

}  // namespace

/// The watch of one thread's default stream on one device.
struct DefaultStreamGuard::Shared {
  explicit Shared(int its_device) noexcept : device{its_device} {}

  /// The watches of all threads. One that has no guard belongs to no thread, and is kept for the next.
  static std::vector<std::shared_ptr<Shared>>& all() {
    static auto& watches = *new std::vector<std::shared_ptr<Shared>>;
    return watches;
  }

  /// Returns this thread's watch on `device`. The caller holds `mutex`.
  static const std::shared_ptr<Shared>& of_this_thread(int device) {
    for (const std::thread::id owner : {std::this_thread::get_id(), std::thread::id{}}) {
      for (const std::shared_ptr<Shared>& shared : all()) {
        if (shared->thread != owner || shared->device != device) continue;
        shared->thread = std::this_thread::get_id();
        return shared;
      }
    }
    return all().emplace_back(std::make_shared<Shared>(device));
  }

  /// Counts what the watch has seen, and goes on watching if guards are left.
  void look() {
    if (watch.stop() != StreamWatch::Outcome::unused) ++uses;
    if (guards > 0) watch.start(CU_STREAM_PER_THREAD);
  }

  static inline std::mutex mutex;

  int device;
  std::thread::id thread = std::this_thread::get_id();
  StreamWatch watch{device};
  int guards = 0;
  std::uint64_t uses = 0;
};

DefaultStreamGuard::DefaultStreamGuard(int device) {
  const std::scoped_lock lock{Shared::mutex};
  const std::shared_ptr<Shared>& shared = Shared::of_this_thread(device);
  // Count earlier uses now, so that this guard does not report them.
  shared->look();
  shared->watch.start(CU_STREAM_PER_THREAD);
  ++shared->guards;
  shared_ = shared;
  uses_before_ = shared->uses;
}

DefaultStreamGuard::~DefaultStreamGuard() {
  if (shared_) quietly_on(shared_->device, [this] { static_cast<void>(finish()); });
}

bool DefaultStreamGuard::finish() {
  const std::shared_ptr<Shared> shared = std::exchange(shared_, nullptr);
  if (!shared) return false;
  const std::scoped_lock lock{Shared::mutex};
  --shared->guards;
  // Only its own thread can reach a per-thread stream, so the watch lasts until that thread captures or ends.
  if (shared->thread != std::this_thread::get_id()) return false;
  if (shared->guards == 0) shared->thread = {};
  shared->look();
  return shared->uses != uses_before_;
}

LastErrorGuard::LastErrorGuard(ErrorCalls calls) : calls_{calls}, before_{peek()} {
  // A capture error invalidates the capture, so an earlier equal error cannot hide it.
  if (is_harmless(before_) || is_capture_error(static_cast<CUresult>(before_))) return;
  calls_.take();
  throw Error{
      Errc::capture,
      text("cannot capture: an earlier CUDA call failed with ", describe(static_cast<CUresult>(before_)),
           ", and its error was left unread, which would hide an equal one in the capture. Handle that ",
           "failure, or clear it with cudaGetLastError"),
      before_};
}

cudaError_t LastErrorGuard::take() const {
  const cudaError_t error = peek();
  if (error == before_ || is_harmless(error)) return cudaSuccess;
  calls_.take();
  return error;
}

bool is_pageable(const std::byte* at) {
  return at != nullptr && allocation_id(at) == 0 && is_host_memory(at);
}

void refuse_pageable_source() {
  fail(Errc::capture,
       "the capture failed: it copies from pageable memory, which a stream reads at the call and a ",
       "graph only when it is launched. Keep the source in a Buffer on Host{}, or if it lasts unchanged "
       "until ",
       "then, set pageable_sources. A Recorder also takes a snapshot in its own copy, and with "
       "cudag-intercept");
}

void refuse_pageable_sources(const Graph& graph, std::span<const NodeId> nodes) {
  for (const NodeId node : nodes) refuse_pageable_sources_in(graph[node.slot]);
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
