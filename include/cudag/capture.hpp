#pragma once

#include <cudag/detail/callable.hpp>
#include <cudag/detail/count.hpp>
#include <cudag/detail/node_fields.hpp>
#include <cudag/flow.hpp>
#include <cudag/stream.hpp>
#include <optional>

namespace cudag {

/// Which threads CUDA forbids to make unsafe calls, such as `cudaMalloc`, during a capture.
enum class CaptureMode : unsigned char {
  global,       ///< All of them.
  this_thread,  ///< The one that captures.
  relaxed,      ///< None.
};

/// A number of captures to remember. `true` is 128.
struct Remember {
  constexpr Remember(bool usual = false) noexcept : captures{usual ? 128U : 0U} {}
  template <std::integral Number>
  constexpr Remember(Number n)
      : captures{static_cast<unsigned long long>(n) > ~0U ? ~0U : static_cast<unsigned>(n)} {
    if (n < Number{1} && n != 0) detail::refuse_negative_count(static_cast<long long>(n));
  }
  constexpr operator std::size_t() const noexcept { return captures; }

  unsigned captures;
};

struct CaptureOptions {
  /// The stream to capture, for a library that is bound to one. By default, a private stream.
  std::optional<Stream> stream = {};
  CaptureMode mode = CaptureMode::this_thread;
  /// Capturing nothing usually means that the work went to another stream, so it is an error.
  bool allow_empty = false;
  /// Calls a function that takes a `Param` again, with the real values, to compare the work.
  /// `CUDAG_CHECK=1` in the environment does the same.
  bool checked = false;
  /// Has each exec keep so many earlier captures of a task, so that arguments which come back cost no
  /// capture. They keep no buffer alive. A `Recorder` keeps at least 128, and takes this as a promise that
  /// a handle or a host pointer among the arguments hides no state that the work depends on.
  Remember remember = {};
  /// Refuses work in a default stream, which would run at once and not be captured. Meanwhile CUDA fails
  /// every thread's use of the legacy default stream.
  bool watch_default_stream = true;
  /// Promises that pageable memory which the work copies from lasts, unchanged, until the work is launched. A
  /// stream would read it at the call, and a graph cannot, so such a copy is otherwise refused.
  bool pageable_sources = false;

  friend bool operator==(const CaptureOptions&, const CaptureOptions&) = default;
};

namespace detail {
class OpenCapture;
}

/// An open capture, from `GraphDef::begin_capture`. If it goes without `end`, the capture is
/// abandoned and the graph stays as it was. It must end on the thread that began it.
class CUDAG_API Capture {
 public:
  Capture(Capture&&) noexcept;
  Capture& operator=(Capture&&) noexcept;
  ~Capture();

  /// The stream to queue the work in.
  [[nodiscard]] cudaStream_t stream() const;

  /// Adds the captured work to the graph. Throws `Errc::capture` if the capture failed or has ended.
  Flow end();

 private:
  friend class GraphDef;
  explicit Capture(std::unique_ptr<detail::OpenCapture> open) noexcept;

  std::unique_ptr<detail::OpenCapture> open_;
};

/// Stream work that each exec captures for itself, and captures again when an argument changes.
class CUDAG_API TaskNode : public detail::CallNode<TaskNode, NodeKind::task> {
 public:
  using CallNode::CallNode;

  /// Makes each exec capture it again at its next update.
  void invalidate() const;

  [[nodiscard]] CaptureOptions options() const;
  void set_options(const CaptureOptions& options) const;

  /// Replaces the function and its arguments.
  template <class Fn, class... Arg>
    requires detail::StreamFunction<Fn, Arg...>
  void set_function(Fn fn, Arg&&... args) const {
    replace_call(
        detail::stream_op(detail::StreamSignature<Fn, Arg...>{}, std::move(fn), std::forward<Arg>(args)...));
  }

 private:
  void replace_call(detail::Op&& call) const;
};

}  // namespace cudag
