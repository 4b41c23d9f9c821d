#include "support/kernels.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

struct AddOwn {
  __host__ __device__ void operator()(std::size_t i, unsigned* out) const { out[i] += amount; }
  unsigned amount;
};

}  // namespace

TEST_CASE("a lambda's captures are compared and updated like arguments") {
  const auto out = filled(1, 0U);
  const auto describe = [&](unsigned first, unsigned second) {
    const GraphDef g;
    g.for_each(
        1, [first] __host__ __device__(std::size_t, unsigned* p, unsigned more) { *p = first + more; }, out,
        second);
    return g;
  };
  GraphExec exec{place(), {.device_patching = GENERATE(false, true)}};
  CHECK(after(Route::rebuilt, exec, describe(10, 1), out) == 11);
  CHECK(after(Route::unchanged, exec, describe(10, 1), out) == 11);
  CHECK(after(Route::patched, exec, describe(20, 1), out) == 21);
  CHECK(after(Route::patched, exec, describe(20, 2), out) == 22);
}

TEST_CASE("overloads, device functors and device lambdas run", "[gpu]") {
  const auto whole = filled(1000, 0U);
  const auto real = filled(1, 1.5F);
  const GraphDef g;
  const unsigned offset = 2;
  g.device_for_each(1000, Count{}, whole) >>
      g.device_for_each(
          1000, [=] __device__(std::size_t i, unsigned* p) { p[i] += offset; }, whole) >>
      g.launch({}, overload<unsigned*, unsigned>(scale), whole, 3);
  g.launch({}, overload<float*, float>(scale), real, 2);
  run(g);
  CHECK(first_of(whole) == 6);
  CHECK(whole.to_vector()[999] == 1001);
  CHECK(first_of(real) == 3.0F);
}

TEST_CASE("each field of a for_each and a host node can be changed alone") {
  const auto out = filled(3, 0U);
  const auto other = filled(3, 0U);
  int seen = 0;
  const GraphDef g;
  const auto each = g.for_each(0, AddOwn{1}, out);
  const auto host = g.host([&seen] { seen = 1; });
  GraphExec exec = g.instantiate(place());
  const auto patched = [&] {
    CHECK(exec.update(g, in_place).driver_calls == 1);
    run(exec);
    return out.to_vector();
  };
  each.set_count(2);
  CHECK(patched() == std::vector<unsigned>{1, 1, 0});
  each.set_functor(AddOwn{10});
  CHECK(patched() == std::vector<unsigned>{11, 11, 0});
  each.set_config({.grid = 1, .block = 1});
  CHECK(patched() == std::vector<unsigned>{21, 21, 0});
  each.set_arg(0, other);
  CHECK(patched() == std::vector<unsigned>{21, 21, 0});
  CHECK(each.arg<Buffer<unsigned>>(0) == other);
  CHECK(each.functor<AddOwn>().amount == 10);
  CHECK(each.count() == 2);
  host.set_callable([&seen] { seen = 2; });
  patched();
  CHECK(seen == 2);
  host.set_enabled(false);
  seen = 0;
  CHECK(exec.update(g).route == Route::rebuilt);
  run(exec);
  CHECK(seen == 0);
  host.callable()();
  CHECK(seen == 2);
}
