// A breadth-first search in one launch. The size of each frontier stays where it was counted, and is the
// count of the next level's work. It runs on the GPU, or on the CPU where there is none, and Boost.Graph
// checks it.

#include <algorithm>
#include <cstdio>
#include <cudag/cudag.hpp>

#include "../common/place.hpp"
#include "network.hpp"

using namespace cudag;

namespace {

/// Sets `*word` to `value` if it is `expected`, and says whether it was. `Host{}` runs one element at a time.
__host__ __device__ bool claim(int* word, int expected, int value) {
#ifdef __CUDA_ARCH__
  return atomicCAS(word, expected, value) == expected;
#else
  return *word == expected && (*word = value, true);
#endif
}

__host__ __device__ unsigned next_place(unsigned* size) {
#ifdef __CUDA_ARCH__
  return atomicAdd(size, 1U);
#else
  return (*size)++;
#endif
}

struct Expand {
  __host__ __device__ void operator()(std::size_t i, const unsigned* offsets, const unsigned* targets,
                                      const unsigned* frontier, int* levels, unsigned* next,
                                      unsigned* found) const {
    const unsigned vertex = frontier[i];
    for (unsigned edge = offsets[vertex]; edge < offsets[vertex + 1]; ++edge) {
      if (claim(&levels[targets[edge]], unreached, levels[vertex] + 1))
        next[next_place(found)] = targets[edge];
    }
  }
};

std::vector<int> search(Location where, const Network& network, unsigned source) {
  const Buffer<unsigned> offsets{where, network.offsets};
  const Buffer<unsigned> targets{where, network.targets};
  const Buffer<int> levels{where, network.size()};
  const Buffer<unsigned> even{where, network.size()};
  const Buffer<unsigned> odd{where, network.size()};
  const Buffer<unsigned> sizes{where, {1U, 0U}};

  const GraphDef g;
  g.fill(levels, unreached);
  g.fill(levels.slice(source, 1), 0);
  g.fill(even.slice(0, 1), source);
  const Condition more = g.condition(1);
  const GraphDef until_done = g.while_loop(more).body();
  // A level with an empty frontier does nothing, so the test can wait for several.
  const RepeatNode loop = until_done.repeat(8, {.unroll = 8});
  const auto [frontier, next] = loop.alternate(even, odd);
  const auto [size, found] = loop.alternate(sizes.slice(0, 1), sizes.slice(1, 1));
  loop.body().fill(found, 0U) >>
      loop.body().for_each(value_at(size), Expand{}, offsets, targets, frontier, levels, next, found);
  loop >> until_done.set_condition(more, sizes.slice(0, 1));
  g.order_by_data();

  const Stream stream{where};
  g.instantiate(where).launch(stream);
  return levels.to_vector(stream);
}

/// Networks of a few vertices have loops, repeated edges, dead ends, and depths on both sides of the eight
/// levels between two tests.
bool small_networks_agree(Location where) {
  for (unsigned side = 1; side <= 12; ++side) {
    const Network network = road_network(side);
    for (const unsigned source : {0U, side * side - 1}) {
      if (search(where, network, source) != levels_by_boost(network, source)) return false;
    }
  }
  const Network no_edges{{0, 0, 0}, {}};
  return search(where, no_edges, 1) == std::vector{unreached, 0};
}

}  // namespace

int main(int argc, char** argv) try {
  const Location where = chosen_place(argc, argv);
  const Network network = road_network(500);
  const auto source = static_cast<unsigned>(network.size() / 2);
  const std::vector<int> levels = search(where, network, source);
  const bool same = levels == levels_by_boost(network, source) && small_networks_agree(where);
  std::printf("%zu vertices, %zu edges, on %s: %d levels, %td unreached; %s Boost.Graph\n", network.size(),
              network.targets.size(), to_string(where).c_str(), std::ranges::max(levels) + 1,
              std::ranges::count(levels, unreached), same ? "the same as" : "NOT the same as");
  return same ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "search: %s\n", error.what());
  return 1;
}
