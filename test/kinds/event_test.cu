#include "support/functors.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

struct Spin {
  __host__ __device__ void operator()(std::size_t /*i*/) const {
#ifdef __CUDA_ARCH__
    dawdle(3'000'000);  // At least a millisecond at any clock up to 3 GHz.
#else
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
#endif
  }
};

}  // namespace

TEST_CASE("record nodes give a fresh time at each launch") {
  const Event start;
  const Event end;
  const GraphDef g;
  const auto last = g.record(end);
  g.record(start) >> g.for_each(1, Spin{}) >> last;
  const Stream stream{place()};
  GraphExec exec = g.instantiate(place());
  for (int launch = 0; launch < 3; ++launch) {
    const Event before = stream.record();
    exec.launch(stream);
    CHECK(end.elapsed_since(start).count() >= 1);
    CHECK(start.elapsed_since(before).count() >= 0);
  }

  const Event other;
  last.set_event(other);
  CHECK(last.event() == other);
  CHECK(exec.update(g).route == Route::patched);
  exec.launch(stream);
  CHECK(other.elapsed_since(start).count() >= 1);
  CHECK(end.elapsed_since(start).count() <= 0);
  check_refused(Errc::bad_argument, {"recorded"}, [&] { (void)Event{}.elapsed_since(start); });
  check_refused(Errc::bad_argument, {"timing"},
                [&] { (void)stream.record({.timing = false}).elapsed_since(start); });
}

TEST_CASE("a wait node holds its successors until the event has passed") {
  const auto out = filled(1, 0U);
  const Stream first{place()};
  const Stream second{place()};
  const GraphDef g;
  const auto wait = g.wait(Event{});
  wait >> g.for_each(1, Append{}, out, 2);
  GraphExec exec = g.instantiate(place());
  const GraphDef earlier;
  earlier.for_each(1, Append{}, out, 1);
  GraphExec before = earlier.instantiate(place());

  Gate gate{first};
  before.launch(first);
  wait.set_event(first.record());
  CHECK(exec.update(g).route == Route::patched);
  exec.launch(second);
  const Event done = second.record();
  CHECK_FALSE(done.ready());
  gate.open();
  done.sync();
  CHECK(first_of(out) == 12);
}

TEST_CASE("an event tells its options") {
  CHECK(Event{}.options() == EventOptions{});
  const EventOptions options{.timing = false, .blocking_sync = true};
  CHECK(GraphDef{}.record(Event{options}).event().options() == options);
}
