#pragma once

#include <atomic>
#include <chrono>
#include <cudag/cudag.hpp>
#include <initializer_list>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "support/catch.hpp"

namespace cudag::test {

/// Where this run of the tests executes graphs: the host, or device 0.
Location place();

/// Whether compute-sanitizer is watching. It slows the device down, and takes CUPTI's place.
bool sanitized();

/// Checks that `action` throws an `Error` with this code, whose message has each of `parts`.
template <class F>
void check_refused(Errc code, std::initializer_list<std::string_view> parts, const F& action) {
  try {
    action();
  } catch (const Error& error) {
    const std::string message = error.what();
    INFO(message);
    CHECK(std::string{to_string(error.code())} == std::string{to_string(code)});
    for (const std::string_view part : parts) {
      INFO("it should mention: " << part);
      CHECK(message.find(part) != std::string::npos);
    }
    return;
  }
  FAIL_CHECK("nothing was thrown, but " << to_string(code) << " was expected");
}

/// Waits for something that another thread does soon. The limit only keeps a failure from hanging.
template <class F>
bool eventually(const F& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds{20};
  while (!condition() && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::microseconds{200});
  }
  return condition();
}

/// For the tests of what a recorder does when its steps are graphs.
inline constexpr RecorderOptions always{.graphs = Graphs::always};

/// Launches once and waits.
inline void run(GraphExec& exec) {
  const Stream stream{exec.location()};
  exec.launch(stream);
  stream.sync();
}

inline void run(const GraphDef& graph) {
  GraphExec exec = graph.instantiate(place());
  run(exec);
}

/// A buffer of `n` copies of `value` in the place of the tests.
template <class T>
Buffer<T> filled(std::size_t n, const T& value) {
  return {place(), std::vector<T>(n, value)};
}

template <class T>
T first_of(const Buffer<T>& buffer) {
  return buffer.slice(0, 1).to_vector()[0];
}

/// Holds up a stream from its construction until `open`, or until it goes.
class Gate {
 public:
  explicit Gate(const Stream& stream) : exec_{stream.location()} {
    const GraphDef graph;
    graph
        .host([state = state_] {
          eventually([&] { return state->open.load(); });
          state->passed = true;
        })
        .uses(reads(Buffer<int>{Host{}, 1}));  // Otherwise each read of host memory would wait for the gate.
    exec_.update(graph);
    exec_.launch(stream);
  }
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate() { open(); }

  void open() { state_->open = true; }

  /// False once the stream has gone on, which before `open` means that somebody waited for it.
  [[nodiscard]] bool holding() const { return !state_->passed; }

 private:
  struct State {
    std::atomic<bool> open{false};
    std::atomic<bool> passed{false};
  };

  std::shared_ptr<State> state_ = std::make_shared<State>();
  GraphExec exec_;
};

inline bool has_clusters() { return Device{0}.attribute(cudaDevAttrClusterLaunch) != 0; }

}  // namespace cudag::test
