#include <cuda_runtime.h>

#include "capture/queued_work.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("a task is captured again only when it has to be", "[gpu]") {
  static int captures = 0;
  captures = 0;
  const auto out = filled(1, 0U);
  const Param<unsigned> repeats{1};
  const GraphDef g;
  const auto scratch = g.allocate<unsigned>(1);
  const auto task = g.stream_task(
                         [](cudaStream_t s, unsigned* tmp, unsigned* to, unsigned digit, unsigned n,
                            const std::string& label) {
                           ++captures;
                           cudaMemsetAsync(tmp, 0, sizeof *tmp, s);
                           for (unsigned i = 0; i < n; ++i) append<<<1, 1, 0, s>>>(tmp, digit + label.size());
                           move<<<1, 1, 0, s>>>(to, tmp);
                         },
                         scratch, out, 1, repeats, std::string{})
                        .named("task");
  scratch.node() >> task >> g.deallocate(scratch);
  CHECK(captures == 0);
  GraphExec exec{place()};
  const auto check = [&](Route route, int total_captures, unsigned value) {
    const UpdateReport report = exec.update(g);
    INFO(report.reason);
    CHECK(report.route == route);
    CHECK(captures == total_captures);
    out.assign({0U});
    run(exec);
    CHECK(first_of(out) == value);
  };
  check(Route::rebuilt, 1, 1);
  task.set_arg(2, 1);
  check(Route::unchanged, 1, 1);
  task.set_arg(2, 2);
  check(Route::patched, 2, 2);
  task.set_arg(4, std::string{"x"});
  check(Route::patched, 3, 3);
  CHECK(task.arg<std::string>(4) == "x");
  task.invalidate();
  check(Route::unchanged, 4, 3);
  g.join();
  check(Route::rebuilt, 4, 3);
  repeats.set(3);
  check(Route::rebuilt, 5, 333);
  task.set_enabled(false);
  check(Route::patched, 5, 0);
  CHECK(exec.node_of(exec.native_handles(task).at(1)) == task);

  task.set_function([](cudaStream_t) {});
  check_refused(Errc::capture, {"\"task\"", "nothing was captured"}, [&] { exec.update(g); });
  task.set_options({.allow_empty = true});
  CHECK(task.options().allow_empty);
  exec.update(g);
}
