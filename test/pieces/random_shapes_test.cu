// Going back and forth among random topologies, by editing one graph or describing another.

#include <map>
#include <random>

#include "support/environment.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {
namespace walk {

constexpr unsigned most_parts = 256;

struct Combine {
  __host__ __device__ void operator()(std::size_t /*i*/, unsigned* own, const unsigned* left,
                                      const unsigned* right, unsigned value) const {
    *own = value + 31 * *left + 17 * *right;
  }
};

/// A node that writes the cell of its number. No node writes cell 0, so that stands for no predecessor.
struct Part {
  unsigned number;
  NodeKind kind;
  unsigned left;
  unsigned right;
};

/// In an order in which they can run.
using Parts = std::vector<Part>;

class Walker {
 public:
  explicit Walker(unsigned seed) : random_{seed}, named_{choose(2) == 0} {
    insert(shapes_.emplace_back(), 0, 8 + choose(16));
  }

  unsigned choose(std::size_t n) { return static_cast<unsigned>(random_() % n); }

  /// Moves on to another topology.
  void move() {
    const bool is_new = shapes_.size() < 2 || (choose(3) == 0 && numbers_ + 16 < most_parts);
    if (is_new) shapes_.push_back(varied(shapes_[at_]));
    at_ = is_new ? shapes_.size() - 1 : shapes_.size() - 1 - choose(std::min<std::size_t>(shapes_.size(), 5));
    if (const unsigned how = choose(8); how == 0) {
      graph_ = GraphDef{};
      nodes_.clear();
    } else if (how == 1) {
      const GraphDef copy = graph_.clone();
      for (auto& [number, node] : nodes_) node = copy.counterpart(node);
      graph_ = copy;
    }
    build();
  }

  /// Edits the graph until it has the present topology, with new values.
  void build() {
    const Parts& parts = shapes_[at_];
    ++value_;
    std::erase_if(nodes_, [&](const auto& entry) {
      const bool gone = std::ranges::count(parts, entry.first, &Part::number) == 0;
      if (gone) entry.second.destroy();
      return gone;
    });
    for (const Part& part : parts) {
      if (!nodes_.contains(part.number)) nodes_[part.number] = make(part);
      const Node& node = nodes_[part.number];
      NodeSet wanted;
      for (const unsigned pred : {part.left, part.right}) {
        if (pred != 0) wanted.insert(nodes_[pred]);
      }
      for (const Node& pred : NodeSet(node.pred())) {
        if (!wanted.contains(pred)) node.pred().erase(pred);
      }
      if (part.kind != NodeKind::kernel) continue;
      node.as<KernelNode>().set_arg(1, cell(part.left));
      node.as<KernelNode>().set_arg(2, cell(part.right));
      node.as<KernelNode>().set_arg(3, value_);
    }
    for (const Part& part : parts) {
      for (const unsigned pred : {part.left, part.right}) {
        if (pred != 0) nodes_[pred] >> nodes_[part.number];
      }
    }
  }

  [[nodiscard]] const GraphDef& graph() const { return graph_; }

  [[nodiscard]] bool is_run_by(GraphExec& exec) const {
    std::vector<unsigned> expected(most_parts);
    cells_.assign(expected);
    for (const Part& part : shapes_[at_]) {
      if (part.kind == NodeKind::fill) expected[part.number] = part.number;
      if (part.kind == NodeKind::kernel)
        expected[part.number] = value_ + 31 * expected[part.left] + 17 * expected[part.right];
    }
    run(exec);
    return cells_.to_vector() == expected;
  }

 private:
  [[nodiscard]] Buffer<unsigned> cell(unsigned number) const { return cells_.slice(number, 1); }

  Node make(const Part& part) const {
    Node node;
    if (part.kind == NodeKind::kernel)
      node = graph_.for_each(1, Combine{}, cell(part.number), cell(0), cell(0), 0U);
    if (part.kind == NodeKind::fill) node = graph_.fill(cell(part.number), part.number);
    if (part.kind == NodeKind::empty) node = graph_.join();
    return named_ ? node.named(std::to_string(part.number)) : node;
  }

  /// Mostly a chain, which the part that was at `at` then follows.
  void insert(Parts& parts, std::size_t at, unsigned count) {
    constexpr std::array kinds{NodeKind::fill, NodeKind::empty};
    for (; count > 0; --count, ++at) {
      const unsigned kind = choose(8);
      const Part part{++numbers_, kind < kinds.size() ? kinds.at(kind) : NodeKind::kernel,
                      at == 0 ? 0 : parts[at - 1].number,
                      at > 1 && choose(8) == 0 ? parts[choose(at - 1)].number : 0};
      if (at < parts.size() && choose(8) != 0) parts[at].left = part.number;
      parts.insert(parts.begin() + static_cast<std::ptrdiff_t>(at), part);
    }
  }

  static Part bypass(Parts& parts, std::size_t at) {
    const Part gone = parts[at];
    parts.erase(parts.begin() + static_cast<std::ptrdiff_t>(at));
    for (Part& part : parts) {
      if (part.left == gone.number) part.left = gone.left;
      if (part.right == gone.number) part.right = gone.left;
    }
    return gone;
  }

  Parts varied(Parts parts) {
    const unsigned what = choose(4);
    if (what == 0 || parts.size() < 8) {
      insert(parts, choose(parts.size() + 1), choose(2) == 0 ? 1 : 1 + choose(12));
    } else if (what == 1) {
      for (unsigned count = 1 + choose(3); count > 0; --count) bypass(parts, choose(parts.size()));
    } else if (what == 2) {
      const std::size_t at = 1 + choose(parts.size() - 1);
      parts[at].right = parts[choose(at)].number;
    } else {
      Part moved = bypass(parts, choose(parts.size()));
      const std::size_t at = choose(parts.size());
      moved.left = at == 0 ? 0 : parts[at - 1].number;
      moved.right = 0;
      parts[at].left = moved.number;
      parts.insert(parts.begin() + static_cast<std::ptrdiff_t>(at), moved);
    }
    return parts;
  }

  std::mt19937 random_;
  bool named_;
  unsigned numbers_ = 0;
  unsigned value_ = 0;
  std::vector<Parts> shapes_;
  std::size_t at_ = 0;
  Buffer<unsigned> cells_ = filled(most_parts, 0U);
  GraphDef graph_;
  std::map<unsigned, Node> nodes_;
};

std::optional<Route> route_in_place(GraphExec& exec, const GraphDef& graph) {
  try {
    return exec.update(graph, in_place).route;
  } catch (const Error& error) {
    if (error.code() != Errc::not_updatable) throw;
    exec.update(graph);
    return std::nullopt;
  }
}

}  // namespace walk
}  // namespace

TEST_CASE("in_place never instantiates, however an exec has been cut", "[random]") {
  const unsigned first = number_from_environment("CUDAG_RANDOM_SEED").value_or(1);
  const unsigned count = number_from_environment("CUDAG_RANDOM_COUNT").value_or(sanitized() ? 4 : 20);
  int from_the_cache = 0;
  for (unsigned seed = first; seed - first < count; ++seed) {
    walk::Walker walker{seed};
    walker.build();
    GraphExec exec =
        walker.graph().instantiate(place(), {.cache_size = 64, .piece_size = 2 + walker.choose(8)});
    for (int step = 0; step < 40; ++step) {
      INFO("CUDAG_RANDOM_SEED=" << seed << ", step " << step);
      walker.move();
      const std::optional<Route> found = walk::route_in_place(exec, walker.graph());
      CHECK((found != Route::rebuilt && found != Route::partial));
      from_the_cache += found == Route::cached ? 1 : 0;
      CHECK(walker.is_run_by(exec));
    }
  }
  CHECK((from_the_cache > 0 || count < 20));
}
