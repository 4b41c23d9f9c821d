#include "backends/capture/patterns.hpp"

#include <bit>
#include <random>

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

template <class Value>
bool looks_computed(const Patterns& patterns, const Value& value) {
  return patterns.lookalikes().in_argument(std::as_bytes(std::span{&value, 1}));
}

/// The numbers that programs pass most.
std::vector<std::int64_t> usual_integers() {
  std::vector<std::int64_t> values;
  for (int i = -20; i <= 20; ++i) values.push_back(i);
  for (unsigned shift = 5; shift < 40; ++shift) {
    for (const int offset : {-1, 0, 1})
      values.insert(values.end(), {(1L << shift) + offset, -(1L << shift) + offset});
  }
  for (std::int64_t power = 10; power < 1L << 40U; power *= 10) values.push_back(power);
  return values;
}

}  // namespace

TEST_CASE("no usual number is taken for one that was computed from a placeholder") {
  const std::vector<std::int64_t> usual = usual_integers();
  std::minstd_rand seeds{1};  // NOLINT(cert-msc*): the test is to be repeatable.
  std::size_t mistaken = 0;
  for (int round = 0; round < 100; ++round) {
    Patterns patterns{static_cast<std::uint32_t>(seeds())};
    stand_in(patterns, round % 2 == 0 ? 1 : -1);
    stand_in(patterns, 1.F);
    stand_in(patterns, 1.0);
    stand_in(patterns, 1UL);
    for (const std::int64_t value : usual) {
      const auto real = static_cast<double>(value);
      const bool any = looks_computed(patterns, value) || looks_computed(patterns, static_cast<int>(value)) ||
                       looks_computed(patterns, real) || looks_computed(patterns, static_cast<float>(real)) ||
                       looks_computed(patterns, static_cast<float>(1 / real)) ||
                       patterns.lookalikes().in_grid(static_cast<unsigned>(value) / 2, 256);
      mistaken += any ? 1 : 0;
    }
  }
  CHECK(mistaken == 0);
}

TEST_CASE("the usual arithmetic on a placeholder is recognised, whatever the seed") {
  Patterns patterns{GENERATE(0U, 1U, 0x2fffffU, 123456789U)};
  const int n = stand_in(patterns, 1);
  const volatile float rate = stand_in(patterns, 1.F);
  const volatile double time = stand_in(patterns, 1.0);
  for (const int value : {n - 1, n + 100, n / 2, -n, (n + 31) / 32}) CHECK(looks_computed(patterns, value));
  for (const float value : {rate * 2, -rate, static_cast<float>(time), static_cast<float>(n)})
    CHECK(looks_computed(patterns, value));
  for (const double value : {double{rate}, time + 1, 1.0 / n}) CHECK(looks_computed(patterns, value));
  const unsigned rows = stand_in(patterns, 1U);
  CHECK(looks_computed(patterns, rows * static_cast<unsigned>(n)));
  CHECK(patterns.lookalikes().in_size(n * sizeof(float)));
  CHECK(patterns.lookalikes().in_grid((n + 191) / 192, 192));
}
