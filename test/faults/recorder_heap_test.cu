#include "faults/failing_heap.hpp"
#include "record/step_kernels.hpp"

namespace cudag::test::steps {
namespace {

struct Wide {
  __host__ __device__ void operator()(std::size_t, unsigned* to, const unsigned* a, const unsigned* b,
                                      std::array<unsigned, 64> /*ballast*/) const {
    *to += *a + *b;
  }
};

}  // namespace

TEST_CASE("a recorder's unchanged calls allocate nothing, and count no references") {
  const Stream stream{place()};
  const Words cells = filled(4, 1U);
  const Words first = cells.slice(0, 1);
  const Words second = cells.slice(1, 1);
  const Words third = cells.slice(2, 1);
  Recorder recorder{stream};
  for (int t = 0; t < 5; ++t) {
    const long owners = slice_of(cells).memory.use_count();
    allocations_left = t < 3 ? -1 : 0;
    recorder.for_each(1, Wide{}, first, second, third, std::array<unsigned, 64>{});
    recorder.copy(third, first);
    recorder.fill(second, 2U);
    if (place().is_device()) {
      recorder.launch({}, stir, second, first, 0U, 0U);
      recorder.launch({}, Kernel{stir}, second, first, 0U, 0U);
      recorder.stream_task([](cudaStream_t s, unsigned* to) { stir<<<1, 1, 0, s>>>(to, to, 0, 0); }, first);
    }
    allocations_left = -1;
    if (t > 0) CHECK(slice_of(cells).memory.use_count() == owners);
    CHECK((recorder.submit().route == Route::unchanged) == (t > 0));
  }
  CHECK(cells.to_vector(stream)[0] == 78);
}

TEST_CASE("a recorder that runs out of memory runs a step whole or not at all") {
  const Stream stream{place()};
  const Words digits = filled(1, 0U);
  const Reshaping reshaping = GENERATE(Reshaping::adaptive, Reshaping::expected);
  for (long allowed = 0, failures = 1; failures > 0; ++allowed) {
    failures = 0;
    Recorder recorder{stream,
                      {.cache_size = 1,
                       .order_by_data = allowed % 2 == 0,
                       .reshaping = reshaping,
                       .graphs = Graphs::always}};
    long left = allowed;
    for (const unsigned t : {1, 2, 4, 3, 5, 6, 1}) {
      const auto step = [&] {
        for (unsigned i = 0; i <= t % 3; ++i) recorder.for_each(1, Append{}, digits, t);
        if (t % 2 == 0) recorder.host([digits] {});
        recorder.submit();
      };
      try {
        allocations_left = left;
        step();
        left = std::exchange(allocations_left, -1);
      } catch (const std::bad_alloc&) {
        left = allocations_left = -1;
        ++failures;
        recorder.discard();
        step();
      }
      REQUIRE(digits.to_vector(stream)[0] == t * std::array{1U, 11U, 111U}[t % 3]);
      digits.assign({0U});
    }
  }
}

}  // namespace cudag::test::steps
