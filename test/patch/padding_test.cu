#include <cstring>

#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

struct Padded {
  unsigned char low;
  unsigned high;
};

struct AddPadded {
  __host__ __device__ void operator()(std::size_t i, unsigned* out, Padded value) const {
    out[i] += value.low + value.high;
  }
};

Padded padded_with(int stray, unsigned char low, unsigned high) {
  Padded value;
  std::memset(&value, stray, sizeof value);
  value.low = low;
  value.high = high;
  return value;
}

}  // namespace

TEST_CASE("stray padding never changes a result, and is no change where the compiler can clear it") {
  const auto out = filled(1, 0U);
  const Param<Padded> shared{padded_with(0x11, 1, 10)};
  const auto describe = [&](int stray, unsigned char low) {
    const GraphDef g;
    g.for_each(1, AddPadded{}, out, padded_with(stray, low, 100)) >>
        g.for_each(1, AddPadded{}, out, shared) >>
        g.for_each(1, AddPadded{}, out, pack(&padded_with, stray, low, 1000U));
    return g;
  };
  GraphExec exec = describe(0x11, 2).instantiate(place());
  shared.set(padded_with(0xEE, 1, 10));
  const Route route = exec.update(describe(0xEE, 2), in_place).route;
#if __has_builtin(__builtin_clear_padding)
  CHECK(route == Route::unchanged);
#else
  CHECK((route == Route::unchanged || route == Route::patched));
#endif
  run(exec);
  CHECK(first_of(out) == 1115);
  CHECK(exec.update(describe(0xEE, 3)).route == Route::patched);
  run(exec);
  CHECK(first_of(out) == 1115 + 1117);
}
