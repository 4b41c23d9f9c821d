#pragma once

#include <latch>

#include "support/test.hpp"

namespace cudag::test {

template <class F>
void on_threads(int count, const F& work) {
  std::latch start{count};
  std::vector<std::jthread> threads(static_cast<std::size_t>(count));
  for (int i = 0; i < count; ++i) {
    threads[static_cast<std::size_t>(i)] = std::jthread{[&, i] {
      start.arrive_and_wait();
      work(i);
    }};
  }
}

}  // namespace cudag::test
