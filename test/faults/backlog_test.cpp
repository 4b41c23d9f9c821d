#include "driver/backlog.hpp"

#include "support/catch.hpp"

using namespace cudag::detail;

namespace {

struct CountingFence final : Fence {
  CountingFence(std::uint64_t position, bool has_passed) : open{has_passed} {
    lane = 1;
    turn = position;
  }

  [[nodiscard]] bool passed() const noexcept override {
    ++polls;
    return open;
  }
  void wait_until_passed() const override {}

  bool open;
  mutable unsigned polls = 0;
};

}  // namespace

TEST_CASE("the objects that many updates retired between two launches share one poll") {
  constexpr std::size_t updates = 1000;
  const auto finished = std::make_shared<CountingFence>(1, true);
  const auto running = std::make_shared<CountingFence>(2, false);
  RetiredQueue items;
  for (const auto& fence : {finished, running}) {
    for (std::size_t i = 0; i < updates; ++i) {
      auto item = std::make_unique<Retired>();
      item->fence = fence;
      items.push(item.release());
    }
  }
  Backlog backlog;
  backlog.add(items);

  CHECK(backlog.release_passed() == updates);
  CHECK(finished->polls == 1);
  CHECK(running->polls == 1);
  running->open = true;
  CHECK(backlog.release_passed() == updates);
  CHECK(backlog.empty());
}
