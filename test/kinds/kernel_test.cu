#include "support/kernels.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

__global__ void store_sum(unsigned* out, double a, char b) { *out = static_cast<unsigned>(a) + b; }

template <class... A>
concept Launchable = requires(GraphDef g, A... args) { g.launch({}, store, args...); };

}  // namespace

static_assert(Launchable<Buffer<unsigned>, int> && Launchable<unsigned*, Param<short>>);
static_assert(!Launchable<Buffer<unsigned>> && !Launchable<Buffer<unsigned>, int, int>, "wrong count");
static_assert(!Launchable<Buffer<float>, int> && !Launchable<const unsigned*, int> && !Launchable<int, int>,
              "wrong type");

TEST_CASE("a zero grid or block is refused where it is given") {
  const GraphDef g;
  check_refused(Errc::bad_argument, {"grid", "zero"}, [&] { g.launch({.grid = 0}, store, nullptr, 1); });
  check_refused(Errc::bad_argument, {"negative"}, [&] { g.launch({.grid = -1}, store, nullptr, 1); });
  CHECK(g.size() == 0);
  const auto node = g.launch({.grid = 3}, store, nullptr, 1).named("solve");
  check_refused(Errc::bad_argument, {"\"solve\"", "block"}, [&] { node.set_config({.block = {4, 0}}); });
  check_refused(Errc::bad_argument, {"\"solve\"", "cluster"},
                [&] { node.set_config({.grid = 3, .cluster = 2}); });
  CHECK(node.config() == LaunchConfig{.grid = 3});
}

TEST_CASE("each field of a kernel launch can be changed alone", "[gpu]") {
  const auto out = filled(1, 0U);
  const GraphDef g;
  const auto node = g.launch({}, store, out, 7);
  GraphExec exec{place(), {.device_patching = GENERATE(false, true)}};
  CHECK(after(Route::rebuilt, exec, g, out) == 7);
  node.set_arg(1, 8);
  CHECK(after(Route::patched, exec, g, out) == 8);
  node.set_kernel(store_sum, out, 40, 2);
  CHECK(node.arg<double>(1) == 40.0);
  CHECK(after(Route::patched, exec, g, out) == 42);
  node.set_arg(2, char{3});
  CHECK(after(Route::patched, exec, g, out) == 43);
  node.set_kernel(Kernel{count_threads}, out);
  CHECK(after(Route::patched, exec, g, out) == 1);
  node.set_config({.grid = {2, 3}});
  CHECK(after(Route::patched, exec, g, out) == 6);
  node.set_config({.grid = {2, 3}, .block = {4, 1, 2}});
  CHECK(after(Route::patched, exec, g, out) == 48);
}

TEST_CASE("what the device cannot launch is refused by name, and the exec stays as it was", "[gpu]") {
  const auto out = filled(1, 0U);
  const auto other = filled(1, 0U);
  const GraphDef g;
  const auto first = g.launch({}, store, other, 1);
  const auto node = g.launch({}, count_threads, out).named("big");
  GraphExec exec = g.instantiate(place());
  first.set_arg(1, 2);
  const auto [config, cause] =
      GENERATE(table<LaunchConfig, const char*>({{{.block = 2048}, "block"},
                                                 {{.grid = {1, 70'000}}, "grid"},
                                                 {{.shared_bytes = 1 << 20}, "shared memory"},
                                                 {{.grid = 32, .cluster = 32}, "cluster"},
                                                 {{.grid = 1 << 20, .cooperative = true}, "cooperative"},
                                                 {{.priority = -100}, "priority"}}));
  node.set_config(config);
  check_refused(Errc::bad_argument, {"\"big\"", cause}, [&] { exec.update(g); });
  check_refused(Errc::bad_argument, {"\"big\"", cause}, [&] { (void)g.instantiate(place()); });
  run(exec);
  CHECK(first_of(out) == 1);
  CHECK(first_of(other) == 1);
}
