#include <barrier>

#include "support/functors.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("eight threads run their own graphs, and all read a shared one", "[threads]") {
  constexpr unsigned threads = 8;
  constexpr unsigned rounds = 100;
  const auto out = filled(threads, 0U);
  const Param<unsigned> amount{1};
  const GraphDef shared;
  const Condition never = shared.condition(0);
  const Flow flow =
      shared.for_each(0, Add{}, concurrent(filled(1, 0U)), amount).named("idle") >> shared.if_then(never);
  std::atomic<unsigned> failures{0};
  std::barrier start{threads};
  const auto work = [&](unsigned id) {
    const Stream stream{place()};
    const GraphDef g;
    const auto node = g.for_each(1, AddFrom{}, out.slice(id, 1), filled(1, 0U));
    GraphExec exec{place()};
    start.arrive_and_wait();
    for (unsigned round = 1; round <= rounds; ++round) {
      node.set_arg(1, filled(1, round));
      if (round % 10 == 0) g.embed(shared);
      exec.update(g);
      exec.launch(stream);
      if (round % 20 == 0) shared.instantiate(place()).launch(stream);
      if ((flow | shared.nodes()).nodes().size() != 2 || shared.find("idle")->succ().size() != 1) ++failures;
    }
    stream.sync();
  };
  {
    std::vector<std::jthread> pool;
    for (unsigned id = 0; id < threads; ++id) pool.emplace_back(work, id);
  }
  CHECK(failures == 0);
  CHECK(out.to_vector() == std::vector<unsigned>(threads, rounds * (rounds + 1) / 2));
}
