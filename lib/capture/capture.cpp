#include "capture/capture.hpp"

#include <array>
#include <cstring>
#include <random>

#include "capture/captured_work.hpp"
#include "capture/read_graph.hpp"
#include "capture/stream_capture.hpp"
#include "graph/live_node.hpp"
#include "kinds/fields.hpp"
#include "memory/memory.hpp"
#include "support/checked.hpp"
#include "support/fail.hpp"

namespace cudag {
namespace detail {
namespace {

std::uint32_t random_seed() {
  thread_local std::minstd_rand random{std::random_device{}()};
  return static_cast<std::uint32_t>(random());
}

/// Zeroes the stack below the caller, so that padding in the structs of the next call is the same each time.
[[gnu::noinline]] void clear_stack() noexcept {
  std::array<std::byte, std::size_t{16} << 10U> below;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  explicit_bzero(below.data(), below.size());
}

}  // namespace

/// One stream capture, from its beginning until its work is in a graph.
class OpenCapture : boost::noncopyable {
 public:
  OpenCapture(GraphPtr graph, const CaptureOptions& options, int device,
              Patterns patterns = Patterns{random_seed()})
      : graph_{std::move(graph)},
        options_{options},
        device_{device_for(options, device)},
        placeholders_{device_, std::move(patterns)} {
    graph_->check_valid();
    for (const ResourcePtr& symbol : graph_->captured_allocations) {
      const NodeId node = as<Allocation>(symbol).node.id;
      if (graph_->contains(node) && (*graph_)[node.slot].op.subject == symbol) {
        placeholders_.add_allocation(symbol, allocation_bytes((*graph_)[node.slot].op));
      }
    }
  }

  ~OpenCapture() {
    if (open_) graph_->end_capture();
  }

  [[nodiscard]] CUstream stream() const noexcept { return capture_->stream(); }

  void begin() {
    const auto stream = options_.stream ? std::optional{options_.stream->native_handle()} : std::nullopt;
    capture_.emplace(device_, stream, options_);
    open_ = true;
    graph_->begin_capture();
  }

  void watch_errors(ErrorCalls calls) { capture_->watch_errors(calls); }

  /// Begins the capture, and calls the function of `call`.
  void run(const Op& call, Placeholders::Params params) {
    const Work arguments = placeholders_.arguments(call, params);
    if (params == Placeholders::Params::placeholders) owner_->arguments.bindings = call.bindings;
    owner_->arguments.subject = call.subject;
    begin();
    clear_stack();
    owner_->copies = capture_->run(as<StreamRoutine>(call.subject), arguments);
  }

  /// Adds the captured work to the graph, and returns its nodes. Stack memory below `frame` will be gone when
  /// the graph runs, so copies must not use it.
  std::vector<NodeId> end(std::uintptr_t frame) {
    const DeviceScope scope{device_};
    open_ = false;
    graph_->end_capture();
    owner_->graph = capture_->end();
    Graph::Undo undo{*graph_};
    std::vector<NodeId> nodes;
    try {
      nodes = read_graph(owner_->graph.get(), device_, placeholders_, owner_, *graph_);
    } catch (const Error& error) {
      if (error.code() != Errc::unsupported && error.code() != Errc::capture) throw;
      fail(Errc::capture, "the capture failed: ", error.what());
    }
    if (nodes.empty() && !options_.allow_empty) refuse_empty_capture();
    refuse_dead_stack(*graph_, nodes, frame);
    if (!options_.pageable_sources) refuse_pageable_sources(*graph_, nodes);
    if (!nodes.empty()) placeholders_.finish();
    owner_->reservations = placeholders_.take_reservations();
    undo.keep();
    return nodes;
  }

  /// Keeps the nodes that `end` gave, unless this throws.
  Flow keep(std::span<const NodeId> nodes, Graph::Undo& undo) {
    Flow flow = flow_of(graph_, nodes);
    graph_->captured_allocations = placeholders_.open_allocations();
    undo.keep();
    return flow;
  }

  Flow end_and_keep(std::uintptr_t frame) {
    Graph::Undo undo{*graph_};
    return keep(end(frame), undo);
  }

 private:
  GraphPtr graph_;
  CaptureOptions options_;
  int device_;
  Placeholders placeholders_;
  std::shared_ptr<NativeOwner> owner_ = std::make_shared<NativeOwner>();
  std::optional<StreamCapture> capture_;
  bool open_ = false;
};

namespace {

/// Captures `call` with placeholders for its `Param`s. To detect computing with a placeholder, this may also
/// call the function with the real values and compare the work. The last call is always the one that is kept,
/// so the function's side effects match the graph.
Flow capture_with_placeholders(const GraphPtr& graph, const CaptureOptions& options, const Op& call,
                               int device, std::uintptr_t frame) {
  bool takes_params = false;
  for_each_source(call, Resource::Sort::param, [&](const auto&) { takes_params = true; });
  const bool compares = takes_passed_on(call) || (takes_params && is_checked(options));
  const std::uint32_t seed = random_seed();
  // Every call is made from this frame, since cuBLAS hands its kernels addresses on the stack that they
  // ignore.
  for (std::vector<CapturedWork> calls;;) {
    const bool with_real_values = compares && calls.size() % 2 == 0;
    CaptureOptions own = options;
    own.allow_empty = options.allow_empty || with_real_values;
    OpenCapture capture{graph, own, device, Patterns{seed}};
    capture.run(call, with_real_values ? Placeholders::Params::real : Placeholders::Params::placeholders);
    Graph::Undo undo{*graph};
    const std::vector<NodeId> nodes = capture.end(frame);
    if (!compares) return capture.keep(nodes, undo);
    calls.emplace_back(*graph, nodes);
    if (with_real_values) continue;

    // A difference may be uninitialized padding, which a second pair of calls with the same values reveals.
    const bool is_second_pair = calls.size() > 2;
    if (is_second_pair) {
      calls[0].ignore_padding(calls[2]);
      calls[3].ignore_padding(calls[1]);
    }
    const std::string difference = calls.back().difference(calls[0]);
    if (difference.empty()) return capture.keep(nodes, undo);
    if (is_second_pair) {
      fail(Errc::capture,
           "the captured function computes with a Param, branches on one, or does not repeat its work. ",
           "Beside a call with the real values, ", difference, ": compute in a pack, or use stream_task");
    }
  }
}

}  // namespace

GraphPtr capture_task(const Op& task, int device, const ExecOptions& exec_options) {
  auto graph = std::make_shared<Graph>();
  CaptureOptions options = options_of(task);
  options.checked = options.checked || exec_options.checked;
  OpenCapture capture{graph, options, device};
  capture.run(task, Placeholders::Params::real);
  capture.end_and_keep(address(__builtin_frame_address(0)));
  return graph;
}

}  // namespace detail

Flow GraphDef::capture_call(const CaptureOptions& options, Op&& call) const {
  return detail::capture_with_placeholders(graph_, options, call, Device::current().ordinal(),
                                           detail::address(__builtin_frame_address(0)));
}

Capture GraphDef::open_capture(const CaptureOptions& options, detail::ErrorCalls errors) const {
  auto capture = std::make_unique<detail::OpenCapture>(graph_, options, Device::current().ordinal());
  capture->begin();
  capture->watch_errors(errors);
  return Capture{std::move(capture)};
}

Capture::Capture(std::unique_ptr<detail::OpenCapture> open) noexcept : open_{std::move(open)} {}
Capture::Capture(Capture&&) noexcept = default;
Capture& Capture::operator=(Capture&&) noexcept = default;
Capture::~Capture() = default;

cudaStream_t Capture::stream() const {
  if (!open_) fail(Errc::capture, "the capture has ended");
  return open_->stream();
}

Flow Capture::end() {
  if (!open_) fail(Errc::capture, "the capture has ended");
  return std::exchange(open_, nullptr)->end_and_keep(detail::address(__builtin_frame_address(0)));
}

}  // namespace cudag
