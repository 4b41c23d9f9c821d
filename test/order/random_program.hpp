#pragma once

#include <algorithm>
#include <random>
#include <set>

#include "support/test.hpp"

namespace cudag::test {

/// One thread folds a source into a target, so the result depends on the order of any two that meet.
struct Mix {
  __host__ __device__ void operator()(std::size_t /*i*/, unsigned* to, std::size_t to_size,
                                      const unsigned* from, std::size_t from_size) const {
    for (std::size_t i = 0; i < to_size; ++i) to[i] = to[i] * 31 + from[i % from_size] + 1;
  }
};

/// A graph of random work on slices of a few buffers, with a plain record of what each node touches
/// and of what running the nodes one by one would leave.
class RandomProgram {
 public:
  using Pairs = std::set<std::pair<std::size_t, std::size_t>>;

  RandomProgram(unsigned seed, std::size_t size) : random_{seed} {
    for (std::size_t i = 0; i < 1 + below(4); ++i) {
      expected.emplace_back(length, 1U);
      buffers.push_back(filled(length, 1U));
    }
    longest_ = below(2) == 0 ? 4 : length;
    for (std::size_t i = 0; i < size; ++i) {
      touches_.emplace_back();
      nodes.push_back(add_node(graph, 2));
    }
  }

  /// Adds edges that run forwards in `order`, each at most `reach` places.
  void add_edges(const std::vector<Node>& order, std::size_t count, std::size_t reach) {
    for (std::size_t i = 0; i < count; ++i) {
      const std::size_t from = below(order.size());
      if (const std::size_t to = from + 1 + below(reach); to < order.size()) order[from] >> order[to];
    }
  }

  std::vector<Node> shuffled() {
    std::vector<Node> order = nodes;
    std::shuffle(order.begin(), order.end(), random_);
    return order;
  }

  [[nodiscard]] std::size_t index_of(const Node& node) const {
    return static_cast<std::size_t>(std::find(nodes.begin(), nodes.end(), node) - nodes.begin());
  }

  [[nodiscard]] bool conflict(std::size_t a, std::size_t b) const {
    for (const Touch& x : touches_[a]) {
      for (const Touch& y : touches_[b]) {
        if (x.buffer == y.buffer && (x.writes || y.writes || x.concurrent != y.concurrent) &&
            x.first < y.first + y.size && y.first < x.first + x.size) {
          return true;
        }
      }
    }
    return false;
  }

  /// Who reaches whom, by Warshall's algorithm.
  [[nodiscard]] std::vector<std::vector<char>> closure() const {
    std::vector<std::vector<char>> reach(nodes.size(), std::vector<char>(nodes.size()));
    for (const Edge& edge : graph.edges()) reach[index_of(edge.from)][index_of(edge.to)] = 1;
    for (std::size_t via = 0; via < nodes.size(); ++via) {
      for (std::vector<char>& row : reach) {
        if (row[via] != 0)
          std::transform(row.begin(), row.end(), reach[via].begin(), row.begin(), std::bit_or{});
      }
    }
    return reach;
  }

  [[nodiscard]] Pairs hazards_by_brute_force() const {
    const auto reach = closure();
    Pairs pairs;
    for (std::size_t b = 0; b < nodes.size(); ++b) {
      for (std::size_t a = 0; a < b; ++a) {
        if (reach[a][b] == 0 && reach[b][a] == 0 && conflict(a, b)) pairs.emplace(a, b);
      }
    }
    return pairs;
  }

  GraphDef graph;
  std::vector<Node> nodes;
  std::vector<Buffer<unsigned>> buffers;
  std::vector<std::vector<unsigned>> expected;

 private:
  static constexpr std::size_t length = 48;

  struct Touch {
    std::size_t buffer;
    std::size_t first;
    std::size_t size;
    bool writes;
    bool concurrent = false;
  };

  std::size_t below(std::size_t limit) { return random_() % limit; }
  Touch pick(std::size_t size) { return {below(buffers.size()), below(length - size + 1), size, false}; }
  [[nodiscard]] Buffer<unsigned> slice(const Touch& at) const {
    return buffers[at.buffer].slice(at.first, at.size);
  }
  unsigned* model(const Touch& at) { return &expected[at.buffer][at.first]; }

  Node add_node(const GraphDef& into, int levels) {
    const std::size_t choice = below(levels > 0 ? 8 : 7);
    if (choice == 0 && below(4) == 0) return into.join();
    if (choice == 0) {
      Touch& shared = touches_.back().emplace_back(pick(1 + below(longest_)));
      shared.concurrent = true;
      return into.join().uses(concurrent(slice(shared)));
    }
    if (choice == 7) {
      const ChildNode child = into.embed(GraphDef{});
      const Node first = add_node(child.body(), levels - 1);
      first >> add_node(child.body(), levels - 1);
      return child;
    }
    Touch to = pick(1 + below(longest_));
    to.writes = true;
    touches_.back().push_back(to);
    if (choice == 1) {
      const auto value = static_cast<unsigned>(random_());
      std::fill_n(model(to), to.size, value);
      return into.fill(slice(to), value);
    }
    const Touch from = pick(choice == 2 ? to.size : 1 + below(longest_));
    touches_.back().push_back(from);
    if (choice == 2 && from.buffer != to.buffer) {
      std::copy_n(model(from), to.size, model(to));
      return into.copy(slice(to), slice(from));
    }
    Mix{}(0, model(to), to.size, model(from), from.size);
    if (choice == 3) return into.for_each(1, Mix{}, Param{slice(to)}, to.size, slice(from), from.size);
    if (choice == 4) {
      return into.for_each(1, Mix{}, slice(to), to.size,
                           pack([](const unsigned* p) { return p; }, slice(from)), from.size);
    }
    return into.for_each(1, Mix{}, slice(to), to.size, slice(from), from.size);
  }

  std::mt19937 random_;
  std::size_t longest_;
  std::vector<std::vector<Touch>> touches_;
};

}  // namespace cudag::test
