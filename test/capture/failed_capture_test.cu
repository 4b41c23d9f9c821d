#include <cuda_runtime.h>

#include <stdexcept>

#include "capture/queued_work.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

/// Checks that a graph and both kinds of stream still work after a failed capture.
void check_recovered(const GraphDef& g, const Stream& stream) {
  cudaGetLastError();
  CHECK(g.size() == 0);
  const auto out = filled(1, 0U);
  g.capture(queue_two, out, 2) >> g.capture({.stream = stream}, queue_two, out, 3);
  GraphExec exec = g.instantiate(place());
  exec.launch(stream);
  stream.sync();
  CHECK(first_of(out) == 13);
}

}  // namespace

TEST_CASE("an open capture blocks instantiate and update, and its guard ends it", "[gpu]") {
  const auto out = filled(1, 0U);
  const GraphDef g;
  const GraphDef body = g.embed(GraphDef{}).body();
  GraphExec exec = g.instantiate(place());
  {
    const Capture abandoned = body.begin_capture();
    append<<<1, 1, 0, abandoned.stream()>>>(out.data(), 9);
    check_refused(Errc::capture, {"open"}, [&] { exec.update(g); });
    check_refused(Errc::capture, {"open"}, [&] { (void)g.instantiate(place()); });
  }
  CHECK(exec.update(g).route == Route::unchanged);
  Capture capture = body.begin_capture();
  queue_two(capture.stream(), out.data(), 4);
  CHECK(capture.end().nodes().size() == 3);
  check_refused(Errc::capture, {"ended"}, [&] { capture.end(); });
  run(g);
  CHECK(first_of(out) == 14);
}

TEST_CASE("a failed capture names the cause and leaves everything usable", "[gpu]") {
  const auto out = filled(1, 0U);
  const Stream stream{place()};
  const Stream side{place()};
  const Event fork{{.timing = false}};
  const CaptureOptions options{.stream = GENERATE(false, true) ? std::optional{stream} : std::nullopt};
  const GraphDef g;
  const auto forked = [&](cudaStream_t s) {
    cudaEventRecord(fork.native_handle(), s);
    cudaStreamWaitEvent(side.native_handle(), fork.native_handle());
    append<<<1, 1, 0, side.native_handle()>>>(out.data(), 1);
  };

  SECTION("work on another stream") {
    const auto elsewhere = [&](cudaStream_t) { append<<<1, 1, 0, side.native_handle()>>>(out.data(), 1); };
    check_refused(Errc::capture, {"nothing was captured", "allow_empty"},
                  [&] { g.capture(options, elsewhere); });
    CHECK(g.capture({.allow_empty = true}, [](cudaStream_t) {}).empty());
  }
  SECTION("a fork that is never joined") {
    check_refused(Errc::capture, {"never joined"}, [&] { g.capture(options, forked); });
  }
  SECTION("an exception with a fork open") {
    const auto throwing = [&](cudaStream_t s) {
      forked(s);
      throw std::domain_error{"bad plan"};
    };
    check_refused(Errc::capture, {"bad plan"}, [&] { g.capture(options, throwing); });
    try {
      g.capture(options, throwing);
    } catch (const Error& error) {
      CHECK_THROWS_AS(std::rethrow_if_nested(error), std::domain_error);
    }
  }
  SECTION("a synchronization") {
    check_refused(Errc::capture, {"synchronization", "End the capture"},
                  [&] { g.capture(options, [](cudaStream_t s) { cudaStreamSynchronize(s); }); });
  }
  SECTION("the default stream") {
    check_refused(Errc::capture, {"default stream"},
                  [&] { g.capture({.stream = cudaStreamLegacy}, queue_two, out, 1); });
  }
  side.sync();
  check_recovered(g, side);
}
