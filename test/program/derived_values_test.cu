// Arithmetic with Params, and slices that follow them.

#include "support/functors.hpp"
#include "support/kernels.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

template <class Value>
Value value_now(const Pack<Value>& value) {
  const GraphDef g;
  return g.fill(Buffer<Value>{Host{}, 1}, value).template value<Value>();
}

template <class Left, class Right>
concept Subtractable = requires(Left a, Right b) { a - b; };
static_assert(Subtractable<Param<int>, double> && !Subtractable<Param<Buffer<int>>, int> &&
              !Subtractable<ValueAt<int>, int>);

struct Convert {
  __host__ __device__ void operator()(std::size_t /*i*/, float /*real*/, short /*whole*/,
                                      bool /*flag*/) const {}
};

}  // namespace

TEST_CASE("arithmetic with a Param gives what C++ gives") {
  const Param<int> n{7};
  const Param<float> dt{0.5F};
  CHECK(value_now(n + 1) == 8);
  CHECK(value_now(1 - n) == -6);
  CHECK(value_now(-n / 2) == -3);
  CHECK(value_now(n * dt) == 3.5F);
  CHECK(value_now(dt / 2 + -dt) == -0.25F);
  CHECK(value_now((n * n) % 5L) == 4L);
  CHECK(value_now(ceil_div(n, 2)) == 4);
  CHECK(value_now(ceil_div(-n, 2)) == -3);
  CHECK(value_now(ceil_div(14, n)) == 2);
  CHECK(value_now(ceil_div(Param{~0U}, 2U)) == 1U << 31U);
}

TEST_CASE("arithmetic that C++ leaves undefined is refused, and the exec stays as it was") {
  const Buffer<unsigned> out{place(), 1};
  const Param<int> n{4};
  const GraphDef g;
  g.for_each(1, Add{}, out, 100 / n * (n + 1)).named("divide");
  GraphExec exec = g.instantiate(place());
  n.set(0);
  check_refused(Errc::bad_argument, {"\"divide\"", "zero"}, [&] { exec.update(g); });
  n.set(INT32_MAX);
  check_refused(Errc::bad_argument, {"\"divide\"", "overflows"}, [&] { exec.update(g); });
  out.assign({0U});
  run(exec);
  CHECK(first_of(out) == 125);
  check_refused(Errc::bad_argument, {"overflows"}, [] { return value_now(Param{INT32_MIN} % -1); });
  check_refused(Errc::bad_argument, {"limit"},
                [&] { return g.for_each(Param<std::size_t>{0} - 1, Add{}, out, 1U).count(); });
}

TEST_CASE("a slice moves and grows with its Params, as an argument and as an operand") {
  const Buffer<unsigned> in{place(), {1U, 2U, 3U, 4U}};
  const Buffer<unsigned> out{place(), 4};
  const Param<Buffer<unsigned>> source{in};
  const Param<int> offset{0};
  const Param<std::size_t> n{1};
  const GraphDef g;
  const auto scratch = g.allocate<unsigned>(4);
  const KernelNode add = g.for_each(n, Add{}, out.slice(0, n), 10U);
  scratch.node() >> g.fill(out, 0U) >>
      g.copy(scratch.slice(offset, n), source.slice(offset, n)).named("load") >>
      g.copy(out.slice(0, n), scratch.slice(0, 4).slice(offset, 4 - offset).slice(0, n)) >> add >>
      g.fill(out.slice(n, 1), 9U) >> g.deallocate(scratch);
  GraphExec exec = g.instantiate(place(), {.device_patching = GENERATE(false, true)});
  const auto result = [&] {
    exec.update(g, in_place);
    run(exec);
    return out.to_vector();
  };
  CHECK(result() == std::vector{11U, 9U, 0U, 0U});
  offset.set(1);
  n.set(3);
  CHECK(result() == std::vector{12U, 13U, 14U, 9U});
  CHECK(add.arg<Buffer<unsigned>>(0) == out.slice(0, 3));
  n.set(0);
  CHECK(result() == std::vector{9U, 0U, 0U, 0U});
  n.set(2);
  source.set(in.slice(0, 2));
  check_refused(Errc::bad_argument, {"\"load\""}, result);
  offset.set(0);
  CHECK(result() == std::vector{11U, 12U, 9U, 0U});
}

TEST_CASE("hazards see where a slice is, and order_by_data where it may go") {
  const Buffer<unsigned> x{place(), 8};
  const Param<int> at{0};
  const GraphDef g;
  const Node first = g.for_each(2, Add{}, x.slice(at, 2), 1U);
  const Node second = g.fill(x.slice(at * 0 + 4, 2), 0U);
  const Node apart = g.fill(Param{Buffer<unsigned>{place(), 8}}.slice(0, 4), 0U);
  CHECK(g.hazards().empty());
  CHECK(unknown_accesses(g).empty());
  at.set(3);
  CHECK(g.hazards().size() == 1);
  at.set(0);
  g.order_by_data();
  CHECK(first.succ().contains(second));
  CHECK(apart.pred().empty());
}

TEST_CASE("set_arg converts numbers as a call does, where the value fits") {
  const GraphDef g;
  const KernelNode node = g.for_each(1, Convert{}, 0, 0, 0).named("convert");
  node.set_arg(0, 0.25);
  node.set_arg(1, -2.75F);
  node.set_arg(2, 256);
  CHECK(node.arg<float>(0) == 0.25F);
  CHECK(node.arg<short>(1) == -2);
  CHECK(node.arg<bool>(2));
  check_refused(Errc::bad_argument, {"argument 1", "cannot hold"}, [&] { node.set_arg(1, 1e9); });
  const Param<long> n{3};
  node.set_arg(0, n);
  node.set_arg(1, n + 1);
  CHECK(node.arg<float>(0) == 3.0F);
  CHECK(node.arg<short>(1) == 4);
  n.set(1 << 20);
  check_refused(Errc::bad_argument, {"\"convert\"", "short", "cannot hold"}, [&] { run(g); });
}

TEST_CASE("captured code takes arithmetic and moving slices", "[gpu]") {
  const Buffer<unsigned> out = filled(4, 0U);
  const Param<unsigned> n{1};
  const GraphDef g;
  g.capture(
      {.checked = GENERATE(false, true)},
      [](cudaStream_t stream, unsigned* cells, unsigned value) {
        store<<<1, 1, 0, stream>>>(cells + 1, value);
      },
      out.slice(n, 2), passed_on(n * 10 + 1));
  GraphExec exec = g.instantiate(place());
  run(exec);
  n.set(2);
  exec.update(g, in_place);
  run(exec);
  CHECK(out.to_vector() == std::vector{0U, 0U, 11U, 21U});
  n.set(3);
  check_refused(Errc::bad_argument, {"kernel node"}, [&] { exec.update(g); });
}
