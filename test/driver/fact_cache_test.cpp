#include <algorithm>
#include <numeric>

#include "support/test.hpp"
#include "support/threads.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("a cached fact is read once, whatever its value") {
  detail::FactCache<4> cache;
  int reads = 0;
  std::size_t index = 0;
  for (const int value : {0, -1, INT32_MIN, INT32_MAX}) {
    const auto read = [&] { return ++reads, cache.remember(index, value); };
    CHECK(cache.find(index, read) == value);
    CHECK(cache.find(index, read) == value);
    ++index;
  }
  CHECK(reads == 4);
  CHECK(cache.find(4, [] { return 7; }) == 7);
}

TEST_CASE("threads that race for a fact all get it", "[threads]") {
  constexpr std::size_t facts = 2000;
  constexpr int threads = 4;
  detail::FactCache<facts> raced;
  std::vector<std::vector<int>> seen(threads);
  on_threads(threads, [&](int thread) {
    for (std::size_t i = 0; i < facts; ++i) {
      seen[thread].push_back(raced.find(i, [&] { return raced.remember(i, static_cast<int>(i)); }));
    }
  });
  std::vector<int> expected(facts);
  std::iota(expected.begin(), expected.end(), 0);
  CHECK(std::ranges::count(seen, expected) == threads);
}
