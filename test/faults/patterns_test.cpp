#include "capture/patterns.hpp"

#include <cmath>
#include <set>

#include "support/test.hpp"

using namespace cudag;
using namespace cudag::detail;

namespace {

template <class Value>
Value stand_in(Patterns& patterns, Value value) {
  const auto source = std::make_shared<ParamState>(ParamValue{});
  patterns.add(source, describe<Value>(), std::as_writable_bytes(std::span{&value, 1}));
  return value;
}

}  // namespace

TEST_CASE("a placeholder is an ordinary number: a float of the other sign, or an integer of the same") {
  Patterns patterns{GENERATE(0U, 1U, 0x3ffffffU, 0xffffffffU, 123456789U)};
  std::set<int> drawn;
  for (const int sign : {1, -1, 1, -1}) {
    const float rate = stand_in(patterns, static_cast<float>(sign));
    const double time = stand_in(patterns, static_cast<double>(sign));
    const int n = stand_in(patterns, sign);
    CHECK((std::isnormal(rate) && std::isnormal(time)));
    CHECK((rate * static_cast<float>(sign) < 0 && time * sign < 0 && n * sign > 0));
    CHECK(drawn.insert(n).second);
  }
}
