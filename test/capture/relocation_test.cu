#include <cuda_runtime.h>

#include "capture/queued_work.hpp"
#include "support/functors.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

__global__ void decide(ConditionHandle condition, unsigned value) { condition.set(value); }

struct Bundle {
  unsigned digit;
  const unsigned* from;
  unsigned* to;
};

__global__ void unbundle(Bundle bundle) { *bundle.to = *bundle.from * 10 + bundle.digit; }

}  // namespace

TEST_CASE("placeholders are relocated wherever captured work holds them", "[gpu]") {
  const auto first = filled(2, 0U);
  const auto second = filled(2, 0U);
  const Param<Buffer<unsigned>> out{first};
  const Param<unsigned> digit{3};
  const GraphDef g;
  const auto scratch = g.allocate<unsigned>(4);
  const Condition go = g.condition();
  const Flow flow = g.capture(
      [](cudaStream_t s, unsigned* tmp, unsigned* to, unsigned d, ConditionHandle condition) {
        cudaMemsetAsync(tmp, 0, 4 * sizeof *tmp, s);
        append<<<1, 1, 0, s>>>(tmp + 2, d);
        unbundle<<<1, 1, 0, s>>>({d, tmp + 2, tmp + 3});
        cudaMemcpyAsync(to + 1, tmp + 3, sizeof *to, cudaMemcpyDeviceToDevice, s);
        decide<<<1, 1, 0, s>>>(condition, 1);
      },
      scratch, out, passed_on(digit), go);
  const IfNode branch = g.if_then(go);
  branch.then_body().for_each(1, Add{}, out, 1);
  scratch.node() >> flow >> (branch | g.deallocate(scratch));

  GraphExec exec = g.instantiate(place());
  run(exec);
  CHECK(first.to_vector() == std::vector<unsigned>{1, 33});
  out.set(second);
  digit.set(5);
  exec.update(g);
  run(exec);
  run(g.clone());
  CHECK(second.to_vector() == std::vector<unsigned>{2, 55});
  out.set(second.slice(0, 1));
  check_refused(Errc::bad_argument, {"Param's buffer"}, [&] { exec.update(g); });
}

TEST_CASE("a placeholder that cannot be relocated is refused", "[gpu]") {
  const auto out = filled(1, 0U);
  const GraphDef g;
  const auto scratch = g.allocate<unsigned>(4);
  const auto with = [&](auto change, const auto& argument) {
    g.capture([&](cudaStream_t s, auto value) { change(s, value); }, argument);
  };
  check_refused(Errc::capture, {"stream_task"}, [&] {
    with([&](cudaStream_t s, unsigned d) { append<<<1, 1, 0, s>>>(out.data(), d + 1); },
         passed_on(Param{1U}));
  });
  check_refused(Errc::capture, {"too small"},
                [&] { with([](cudaStream_t, bool) {}, passed_on(Param{true})); });
  check_refused(Errc::capture, {"just outside"}, [&] {
    with([](cudaStream_t s, unsigned* p) { append<<<1, 1, 0, s>>>(p - 1, 1); }, scratch);
  });
  CHECK(g.size() == 1);
}

TEST_CASE("a captured kernel refuses a Param that is less aligned than it was", "[gpu]") {
  constexpr unsigned kernels = 12;
  const auto words = filled(8, 0U);
  std::uintptr_t seen = 0;
  const auto queue = [&](cudaStream_t s, unsigned* to) {
    seen = reinterpret_cast<std::uintptr_t>(to);
    for (unsigned i = 0; i < kernels; ++i) append<<<1, 1, 0, s>>>(to, 0);
    append<<<1, 1, 0, s>>>(to, 7);
  };
  const GraphDef g;
  const Param<Buffer<unsigned>> buffer{words.slice(2, 1)};
  const Param<unsigned*> pointer{words.data() + 2};
  const std::size_t form = GENERATE(0U, 1U, 2U);
  form == 0   ? g.capture(queue, buffer)
  : form == 1 ? g.capture(queue, pointer)
              : g.capture(queue, buffer.slice(0, 1));
  CHECK(seen % 16 == 8);
  GraphExec exec = g.instantiate(place(), {.device_patching = GENERATE(false, true)});
  const auto move_to = [&](std::size_t i) {
    buffer.set(words.slice(i, 1));
    pointer.set(words.data() + i);
    exec.update(g);
    run(exec);
  };
  for (const std::size_t i : {4U, 0U, 6U}) move_to(i);
  check_refused(Errc::bad_argument, {"append", "aligned to 8", "aligned to 4", "stream_task"},
                [&] { move_to(1); });
  move_to(2);
  CHECK(words.to_vector() == std::vector{7U, 0U, 7U, 0U, 7U, 0U, 7U, 0U});

  const Param<int> offset{0};
  const GraphDef sliding;
  sliding.capture(queue, words.slice(offset, 1));
  CHECK(seen % 16 == 4);
  offset.set(3);
  run(sliding);
  CHECK(words.to_vector()[3] == 7);
}

TEST_CASE("a captured allocation becomes a graph buffer, also across captures", "[gpu]") {
  const auto out = filled(1, 0U);
  const GraphDef g;
  unsigned* tmp = nullptr;
  const Flow start = g.capture([&](cudaStream_t s) {
    cudaMallocAsync(&tmp, 2 * sizeof *tmp, s);
    queue_two(s, tmp + 1, 6);
  });
  CHECK(start.heads().front().as<AllocNode>().size_bytes() == 8);
  start >> g.capture([&](cudaStream_t s, unsigned* to) { move<<<1, 1, 0, s>>>(to, tmp + 1); }, out) >>
      g.deallocate(start.heads().front().as<AllocNode>().buffer<unsigned>());
  GraphExec one = g.instantiate(place());
  GraphExec two = g.clone().instantiate(place());
  for (GraphExec* exec : {&one, &two, &one}) {
    out.assign({0U});
    run(*exec);
    CHECK(first_of(out) == 16);
  }
}
