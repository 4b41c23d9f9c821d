#include "lower/native_nodes.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {
constexpr long long a_while = 200'000;

__global__ void double_it(unsigned* number) { *number *= 2; }
}  // namespace

TEST_CASE("a kernel that promises to wait starts early, and still follows its predecessor", "[gpu]") {
  const Buffer<unsigned> digits = filled(1, 0U);
  const GraphDef g;
  const KernelNode first = g.launch({}, append_late, digits, 1U, a_while);
  const KernelNode second = g.launch({.programmatic = true}, append_late, digits, 2U, 0LL);
  const KernelNode third = g.launch({}, append_late, digits, 3U, 0LL);
  first >> second >> third;
  CHECK(second.config().programmatic);
  GraphExec exec{place()};
  CHECK(after(Route::rebuilt, exec, g, digits) == 123);
  CHECK(starts_early(exec, second) == can_start_early());
  CHECK_FALSE(starts_early(exec, third));

  second.set_enabled(false);
  CHECK(after(Route::patched, exec, g, digits) == 13);
  second.set_enabled(true);
  first.set_enabled(false);
  CHECK(after(Route::patched, exec, g, digits) == 23);

  second.set_config({});
  check_refused(Errc::not_updatable, {"programmatic"}, [&] { exec.update(g, in_place); });
  exec.update(g);
  CHECK_FALSE(starts_early(exec, second));
}

TEST_CASE("small fills and copies start early, also in a loop, and wait for what they read", "[gpu]") {
  const Buffer<unsigned> digits = filled(1, 0U);
  const Buffer<unsigned> seen{Host{}, {0U}};
  const GraphDef g;
  const GraphDef body = GENERATE(true, false) ? g : g.if_then(g.condition(1)).then_body();
  const Node copy = body.copy(seen, digits);
  const Node fill = body.fill(digits, 9U);
  body.launch({}, append_late, digits, 4U, a_while) >> copy >> fill;
  GraphExec exec{place()};
  CHECK(after(Route::rebuilt, exec, g, digits) == 9);
  CHECK(first_of(seen) == 4);
  CHECK(starts_early(exec, copy) == can_start_early());
  CHECK(starts_early(exec, fill) == can_start_early());
}

TEST_CASE("a recorded call can promise to wait too", "[gpu]") {
  const Buffer<unsigned> digits = filled(1, 0U);
  const Stream stream{place()};
  Recorder recorder{stream};
  for (unsigned step = 0; step < 6; ++step) {
    const bool promises = step % 3 != 2;
    recorder.fill(digits, step);
    recorder.launch({}, append_late, digits, 1U, a_while);
    promises ? recorder.launch({.programmatic = true}, append_late, digits, 2U, 0LL)
             : recorder.launch({}, double_it, digits);
    recorder.submit();
    CHECK(digits.to_vector(stream)[0] == (promises ? step * 100 + 12 : step * 20 + 2));
  }
}
