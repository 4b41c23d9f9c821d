#include <random>

#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("among many graph buffers that are alive at once, a use out of order is named") {
  constexpr std::size_t count = 120;
  enum class Stray : unsigned char { none, before_allocation, after_free, beside_allocation, beside_free };
  std::mt19937 random{2};
  for (int round = 0; round < 20; ++round) {
    // More chains than the clocks of the search have lanes, every other time.
    const std::size_t width = round % 2 == 0 ? 1 : 20;
    const GraphDef g;
    std::vector<Flow> lanes(width);
    std::vector<GraphBuffer<unsigned>> buffers;
    std::vector<Node> frees(count);
    for (std::size_t i = 0; i < count; ++i) {
      buffers.push_back(g.allocate<unsigned>(1));
      lanes[i % width] = lanes[i % width] >> buffers[i].node() >> g.fill(concurrent(buffers[i]), 1U);
    }
    const IfNode middle = g.if_then(g.condition(1));
    Flow{lanes} >> middle;
    lanes.assign(width, middle);
    for (std::size_t i = count; i-- > 0;) {
      middle.then_body().fill(buffers[i], 2U);
      frees[i] = g.deallocate(buffers[i]);
      lanes[i % width] = lanes[i % width] >> g.fill(concurrent(buffers[i]), 3U) >> frees[i];
    }

    const auto stray = static_cast<Stray>(round % 5);
    if (stray == Stray::none) {
      CHECK_NOTHROW(g.instantiate(Host{}));
      continue;
    }
    const std::size_t which = count / 2 + random() % (count / 2);
    const Node use = g.fill(concurrent(buffers[which]), 4U).named("stray");
    if (stray == Stray::before_allocation) use >> buffers[which].node();
    if (stray == Stray::after_free) frees[which] >> use;
    if (stray == Stray::beside_allocation) buffers[which - 1].node() >> use >> middle;
    if (stray == Stray::beside_free) middle >> use >> frees[which - 1];
    const bool early = stray == Stray::before_allocation || stray == Stray::beside_allocation;
    check_refused(Errc::bad_argument, {"\"stray\"", early ? "not ordered after" : "not ordered before"},
                  [&] { (void)g.instantiate(Host{}); });
  }
}
