#include "cuda/capture.hpp"

#include "cuda/read_graph.hpp"
#include "graph/fields.hpp"
#include "graph/internals.hpp"
#include "support/fail.hpp"

namespace cudag {
namespace detail {
namespace {

CUstreamCaptureMode native_mode(CaptureMode mode) noexcept {
  if (mode == CaptureMode::global) return CU_STREAM_CAPTURE_MODE_GLOBAL;
  return mode == CaptureMode::relaxed ? CU_STREAM_CAPTURE_MODE_RELAXED : CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
}

[[noreturn]] void refuse_capture(CUresult result) {
  const char* cause = "";
  if (result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED) {
    cause = "it forked to another stream and never joined it back. Record an event there, and wait for it: ";
  } else if (result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED) {
    cause = "a call was made that a capture forbids, such as a synchronization or cudaMalloc: ";
  }
  throw Error{Errc::capture, text("the capture failed: ", cause, describe(result)), result};
}

int device_for(const CaptureOptions& options, int otherwise) {
  if (!options.stream) return otherwise;
  const Location location = options.stream->location();
  if (location.is_host()) fail(Errc::unsupported, "a stream on the host cannot be captured");
  return location.device().ordinal();
}

}  // namespace

/// One stream capture, from its beginning until its work is in a graph. It always captures into a
/// driver graph of its own, since a failed capture destroys the one that it went into.
class OpenCapture {
 public:
  OpenCapture(GraphPtr graph, const CaptureOptions& options, int device)
      : graph_{std::move(graph)},
        options_{options},
        device_{device_for(options, device)},
        placeholders_{device_} {
    graph_->check_valid();
    const DeviceScope scope{device_};
    stream_ = options.stream ? options.stream->native_handle() : spare_.emplace(device_);
    for (const ResourcePtr& symbol : graph_->captured_allocations) {
      const NodeId node = as<Allocation>(symbol).node.id;
      if (graph_->contains(node) && (*graph_)[node.slot].op.subject == symbol) {
        placeholders_.add_allocation(symbol, allocation_bytes((*graph_)[node.slot].op));
      }
    }
  }
  OpenCapture(const OpenCapture&) = delete;
  OpenCapture& operator=(const OpenCapture&) = delete;

  ~OpenCapture() {
    if (open_) quietly_on(device_, [this] { close(); });
  }

  [[nodiscard]] CUstream stream() const noexcept { return stream_; }

  void begin() {
    const ContextScope scope{device_};
    const CUresult result = cu::StreamBeginCapture.attempt(stream_, native_mode(options_.mode));
    if (result != CUDA_SUCCESS) {
      throw Error{
          Errc::capture,
          text("cannot capture the stream, which must not be the default stream or be captured already: ",
               describe(result)),
          result};
    }
    open_ = true;
    graph_->begin_capture();
  }

  /// Begins, and calls the function of `call`.
  void run(const Op& call, Placeholders::Params params) {
    placeholders_.add_arguments(call, params);
    Bytes scratch;
    const Work arguments = resolve(call, placeholders_, scratch);
    if (params == Placeholders::Params::placeholders) owner_->arguments.bindings = call.bindings;
    const ContextScope scope{device_};
    // An update runs relaxed, which would let the function make calls that its mode forbids.
    const CaptureModeScope ordinary{CU_STREAM_CAPTURE_MODE_GLOBAL};
    begin();
    try {
      as<StreamRoutine>(call.subject).call(stream_, arguments);
    } catch (const std::exception& error) {
      std::throw_with_nested(Error{Errc::capture, text("the captured function threw: ", error.what())});
    } catch (...) {
      std::throw_with_nested(Error{Errc::capture, "the captured function threw"});
    }
  }

  Flow end() {
    const DeviceScope scope{device_};
    if (const CUresult result = close(); result != CUDA_SUCCESS) refuse_capture(result);
    Graph::Undo undo{*graph_};
    std::vector<NodeId> nodes;
    try {
      nodes = read_graph(owner_->graph.get(), device_, placeholders_, owner_, *graph_);
    } catch (const Error& error) {
      if (error.code() != Errc::unsupported) throw;
      fail(Errc::capture, "the capture failed: ", error.what());
    }
    if (nodes.empty() && !options_.allow_empty) {
      fail(Errc::capture, "nothing was captured: the work must go to the stream that the capture gives. ",
           "If there may be none, set CaptureOptions::allow_empty");
    }
    if (!nodes.empty()) placeholders_.check_all_found();
    owner_->reservations = placeholders_.take_reservations();
    Flow flow = Internals::make_flow(graph_, nodes);
    graph_->captured_allocations = placeholders_.open_allocations();
    undo.keep();
    return flow;
  }

 private:
  CUresult close() {
    open_ = false;
    graph_->end_capture();
    CUgraph captured = nullptr;
    const CUresult result = cu::StreamEndCapture.attempt(stream_, &captured);
    if (result == CUDA_SUCCESS) owner_->graph = OwnedGraph{captured, {device_}};
    // Only the thread that began a capture can end it, so the stream is of no use to anybody else.
    if (result == CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD && spare_) spare_->discard();
    return result;
  }

  GraphPtr graph_;
  CaptureOptions options_;
  int device_;
  Placeholders placeholders_;
  std::shared_ptr<NativeOwner> owner_ = std::make_shared<NativeOwner>();
  std::optional<SpareStream> spare_;
  CUstream stream_ = nullptr;
  bool open_ = false;
};

GraphPtr capture_task(const Op& task, int device) {
  auto graph = std::make_shared<Graph>();
  OpenCapture capture{graph, options_of(task), device};
  capture.run(task, Placeholders::Params::real);
  capture.end();
  return graph;
}

}  // namespace detail

Flow GraphDef::capture_call(const CaptureOptions& options, detail::Op&& call) const {
  detail::OpenCapture capture{graph_, options, Device::current().ordinal()};
  capture.run(call, detail::Placeholders::Params::placeholders);
  return capture.end();
}

Capture GraphDef::begin_capture(const CaptureOptions& options) const {
  auto capture = std::make_unique<detail::OpenCapture>(graph_, options, Device::current().ordinal());
  capture->begin();
  return Capture{std::move(capture)};
}

Capture::Capture(std::unique_ptr<detail::OpenCapture> open) noexcept : open_{std::move(open)} {}
Capture::Capture(Capture&&) noexcept = default;
Capture& Capture::operator=(Capture&&) noexcept = default;
Capture::~Capture() = default;

cudaStream_t Capture::stream() const {
  if (!open_) detail::fail(Errc::capture, "the capture has ended");
  return open_->stream();
}

Flow Capture::end() {
  if (!open_) detail::fail(Errc::capture, "the capture has ended");
  return std::exchange(open_, nullptr)->end();
}

}  // namespace cudag
