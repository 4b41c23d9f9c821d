#include <ctime>

#include "lower/native_nodes.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

/// A count that a kernel raises, and that a last copy brings to the host.
struct ReadBackStep {
  ReadBackStep() { graph.for_each(x.size(), Increment{}, x) >> copy; }

  void step() {
    exec.launch(graph, stream);
    ++launches;
  }
  [[nodiscard]] bool is_seen() const {
    return std::all_of(seen.data(), seen.data() + seen.size(),
                       [&](unsigned word) { return word == launches; });
  }

  Stream stream{place()};
  Buffer<unsigned> x = filled(1024, 0U);
  Buffer<unsigned> seen{Host{}, 1024};
  GraphDef graph;
  CopyNode copy = graph.copy(seen, x);
  GraphExec exec{place()};
  unsigned launches = 0;
};

}  // namespace

TEST_CASE_METHOD(ReadBackStep, "a host that has waited sees the data of the last launch") {
  exec.wait();
  unsigned wrong = 0;
  for (unsigned i = 0; i < (place().is_host() || sanitized() ? 100U : 20'000U); ++i) {
    for (unsigned queued = i % 7 == 0 ? 3 : 1; queued > 0; --queued) step();
    i % 11 == 0 ? stream.sync() : exec.wait();
    wrong += is_seen() ? 0 : 1;
  }
  CHECK(wrong == 0);
}

TEST_CASE_METHOD(ReadBackStep, "wait does not wait for what was queued after the launch") {
  for (int i = 0; i < 3; ++i) {
    step();
    const Gate gate{stream};
    exec.wait();
    CHECK(gate.holding());
    CHECK(is_seen());
  }
}

TEST_CASE_METHOD(ReadBackStep,
                 "wait follows the last copy as it is disabled, grows, or is launched by the user", "[gpu]") {
  const Buffer<unsigned> digits = filled(1, 0U);
  const Buffer<unsigned> mapped{Host{}, {0U}};
  const Buffer<unsigned> large = filled(1 << 20, 5U);
  const Buffer<unsigned> large_seen{Host{}, 1 << 20};
  graph.launch({}, append_late, mapped, 1U, 200'000LL) >> *copy.pred().begin();
  const auto check_step = [&] {
    *mapped.data() = 0;
    step();
    exec.wait();
    CHECK(*mapped.data() == 1);
  };
  for (int i = 0; i < 3; ++i) check_step();
  copy.set_enabled(false);
  for (int i = 0; i < 2; ++i) check_step();
  copy.set_enabled(true);
  check_step();
  CHECK(is_seen());
  copy.set_operands(large_seen, large);
  check_step();
  CHECK(std::count(large_seen.data(), large_seen.data() + large_seen.size(), 5U) == 1 << 20);
  copy.set_operands(seen, x);
  check_step();

  REQUIRE(cudaGraphLaunch(exec.native_handle(), stream.native_handle()) == cudaSuccess);
  ++launches;
  step();
  exec.wait();
  CHECK(is_seen());
}

TEST_CASE_METHOD(ReadBackStep, "wait reports the exception of a host node once") {
  graph.host([] { throw std::runtime_error{"no input"}; }) >> *copy.pred().begin();
  for (int i = 0; i < 3; ++i) {
    step();
    CHECK_THROWS_WITH(exec.wait(), "no input");
    CHECK_NOTHROW(exec.wait());
    CHECK_NOTHROW(stream.sync());
  }
}

TEST_CASE_METHOD(ReadBackStep, "a long wait sleeps") {
  constexpr std::chrono::milliseconds length{300};
  step();
  exec.wait();
  graph.host([length] { std::this_thread::sleep_for(length); }) >> *copy.pred().begin();
  step();
  const auto busy_time = [] {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return std::chrono::seconds{time.tv_sec} + std::chrono::nanoseconds{time.tv_nsec};
  };
  const auto before = busy_time();
  exec.wait();
  CHECK(busy_time() - before < length / 2);
  CHECK(is_seen());
}

TEST_CASE("a recorder's wait submits the calls that have not been") {
  const Buffer<unsigned> x = filled(1, 0U);
  const Buffer<unsigned> seen{Host{}, 1};
  const Stream stream{place()};
  Recorder recorder{stream};
  recorder.wait();
  for (unsigned step = 1; step < 20; ++step) {
    recorder.for_each(1, Increment{}, x);
    recorder.copy(seen, x);
    if (step % 4 != 0) recorder.submit();
    recorder.wait();
    CHECK(*seen.data() == step);
    CHECK(recorder.stats().steps == step);
  }
}
