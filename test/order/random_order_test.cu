#include "order/random_program.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("hazards agree with brute force on random programs") {
  for (unsigned seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    const std::size_t size = seed % 5 == 0 ? 160 : 2 + seed % 40;
    RandomProgram program{seed, size};
    if (seed % 3 == 0) {
      // Nearly right, which is the usual case.
      program.graph.order_by_data();
      std::size_t count = 0;
      for (const Edge& edge : program.graph.edges()) {
        if (++count % 11 == 0) edge.from.succ().erase(edge.to);
      }
    } else {
      program.add_edges(seed % 2 == 0 ? program.nodes : program.shuffled(), size * (seed % 7),
                        1 + size / (1 + seed % 4));
    }
    RandomProgram::Pairs found;
    const std::vector<Hazard> hazards = program.graph.hazards();
    for (const Hazard& hazard : hazards)
      found.emplace(program.index_of(hazard.first), program.index_of(hazard.second));
    REQUIRE(found.size() == hazards.size());
    REQUIRE(found == program.hazards_by_brute_force());
  }
}

TEST_CASE("random programs ordered by data act as in creation order, with no needless edge") {
  for (unsigned seed = 0; seed < 120; ++seed) {
    CAPTURE(seed);
    const std::size_t size = seed % 5 == 0 ? 160 : 2 + seed % 40;
    RandomProgram program{seed, size};
    program.add_edges(program.nodes, size * (seed % 3) / 2, size / 2);
    std::size_t given = program.graph.edges().size();
    program.graph.order_by_data();
    REQUIRE(program.hazards_by_brute_force().empty());

    const auto reach = program.closure();
    std::vector<Edge> needless;
    for (const Edge& edge : program.graph.edges()) {
      if (given > 0 && given-- > 0) continue;
      const std::size_t from = program.index_of(edge.from);
      bool needed = program.conflict(from, program.index_of(edge.to));
      for (const Node& other : edge.to.pred()) needed = needed && reach[from][program.index_of(other)] == 0;
      if (!needed) needless.push_back(edge);
    }
    CHECK(needless == std::vector<Edge>{});

    run(program.graph);
    for (std::size_t i = 0; i < program.buffers.size(); ++i)
      REQUIRE(program.buffers[i].to_vector() == program.expected[i]);
  }
}
