// An exec checks only what was edited. After any edits it must refuse just the graphs that brute force does.

#include <array>
#include <optional>
#include <random>
#include <set>

#include "support/environment.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {
namespace edited {

struct Idle {
  __host__ __device__ void operator()(std::size_t /*i*/, int* /*first*/, int* /*second*/) const {}
};

/// A graph that is edited at random, beside a plain record of its edges and of what its nodes touch.
class Program {
 public:
  explicit Program(unsigned seed) : random_{seed}, single_cells_{seed % 5 < 2} {
    if (seed % 3 == 0) graph_ = top.embed(GraphDef{}).body();
    move_param();
    for (std::size_t count = 2 + below(40); count > 0; --count) seed % 4 == 0 ? insert_in_series() : add();
  }

  void edit() {
    const std::size_t what = items_.size() < 3 ? 0 : below(12);
    const std::size_t at = below(std::max<std::size_t>(items_.size(), 1));
    if (what <= 2) return insert_in_series();
    if (what == 3) return add();
    if (what == 4) return move_param();
    if (what == 5) return remove(at, below(2) == 0);
    Item& item = items_[at];
    if (what == 6) return item.node.set_enabled(item.enabled = !item.enabled);
    if (what > 8) return set(item, below(2), pick());
    for (std::size_t from = 0; from < at; ++from) {
      if (has_edge(from, at) && below(2) == 0) disconnect(from, at);
    }
  }

  /// Some pair of unordered nodes that conflict, the earlier first.
  [[nodiscard]] std::optional<std::pair<std::size_t, std::size_t>> hazard() const {
    std::vector<std::vector<char>> ancestors(items_.size(), std::vector<char>(items_.size()));
    for (std::size_t to = 0; to < items_.size(); ++to) {
      for (std::size_t from = to; from-- > 0;) {
        if (has_edge(from, to)) {
          ancestors[to][from] = 1;
          for (std::size_t i = 0; i < from; ++i) ancestors[to][i] |= ancestors[from][i];
        }
        if (ancestors[to][from] == 0 && conflict(items_[from], items_[to])) return std::pair{from, to};
      }
    }
    return std::nullopt;
  }

  void connect(std::size_t from, std::size_t to) {
    items_[from].node >> items_[to].node;
    edges_.emplace(items_[from].number, items_[to].number);
  }

  std::size_t below(std::size_t limit) { return random_() % limit; }

  const GraphDef top;

 private:
  static constexpr std::size_t length = 96;

  enum class How : unsigned char { read, write, concurrent };
  struct Touch {
    std::size_t first = 0;
    std::size_t size = 0;
    How how = How::read;
    bool follows_param = false;
  };
  struct Item {
    KernelNode node;
    unsigned number;
    std::array<Touch, 2> touches{};
    bool enabled = true;
  };

  Touch pick() {
    if (single_cells_) return {below(length / 4), 1, static_cast<How>(below(3)), below(12) == 0};
    const std::size_t size = below(10) == 0 ? 1 + below(length / 2) : 1 + below(3);
    return {below(length - size + 1), size, static_cast<How>(below(3)), below(12) == 0};
  }

  void move_param() {
    param_bytes_ = pick();
    param_.set(cells_.slice(param_bytes_.first, param_bytes_.size));
  }

  void set(Item& item, std::size_t argument, const Touch& touch) {
    item.touches.at(argument) = touch;
    const auto give = [&](const auto& buffer) {
      if (touch.how == How::read) item.node.set_arg(argument, reads(buffer));
      if (touch.how == How::write) item.node.set_arg(argument, buffer);
      if (touch.how == How::concurrent) item.node.set_arg(argument, concurrent(buffer));
    };
    touch.follows_param ? give(param_) : give(cells_.slice(touch.first, touch.size));
  }

  /// The items are in a topological order.
  void make(std::size_t at) {
    Item item{graph_.for_each(1, Idle{}, cells_, cells_), ++numbers_};
    const bool like_previous = at > 0 && below(2) == 0;
    for (const std::size_t i : {0, 1}) set(item, i, like_previous ? items_[at - 1].touches.at(i) : pick());
    items_.insert(items_.begin() + static_cast<std::ptrdiff_t>(at), item);
  }

  void add() {
    const std::size_t at = below(items_.size() + 1);
    make(at);
    if (at > 0 && below(4) != 0) connect(below(at), at);
    if (at + 1 < items_.size() && below(4) != 0) connect(at, at + 1 + below(items_.size() - at - 1));
  }

  void insert_in_series() {
    const std::size_t at = below(items_.size() + 1);
    make(at);
    if (at > 0) connect(at - 1, at);
    if (at == 0 && items_.size() > 1) connect(0, 1);
    for (std::size_t to = at + 1; at > 0 && to < items_.size(); ++to) {
      if (!has_edge(at - 1, to)) continue;
      // The old edge may stay beside the new node, which then may be a branch.
      const std::size_t form = below(8);
      if (form > 2) disconnect(at - 1, to);
      if (form > 0) connect(at, to);
    }
  }

  void remove(std::size_t at, bool bypass) {
    for (std::size_t from = 0; bypass && from < at; ++from) {
      for (std::size_t to = at + 1; has_edge(from, at) && to < items_.size(); ++to) {
        if (has_edge(at, to)) edges_.emplace(items_[from].number, items_[to].number);
      }
    }
    bypass ? items_[at].node.bypass() : items_[at].node.destroy();
    items_.erase(items_.begin() + static_cast<std::ptrdiff_t>(at));
  }

  void disconnect(std::size_t from, std::size_t to) {
    items_[from].node.succ().erase(items_[to].node);
    edges_.erase({items_[from].number, items_[to].number});
  }

  [[nodiscard]] bool has_edge(std::size_t from, std::size_t to) const {
    return edges_.contains({items_[from].number, items_[to].number});
  }

  [[nodiscard]] bool conflict(const Item& a, const Item& b) const {
    for (const Touch& x : a.touches) {
      for (const Touch& y : b.touches) {
        const Touch& p = x.follows_param ? param_bytes_ : x;
        const Touch& q = y.follows_param ? param_bytes_ : y;
        const bool overlap = p.first < q.first + q.size && q.first < p.first + p.size;
        if (a.enabled && b.enabled && overlap && (x.how != y.how || x.how == How::write)) return true;
      }
    }
    return false;
  }

  std::mt19937 random_;
  bool single_cells_;  // Then any two touches are the same or disjoint.
  GraphDef graph_ = top;
  Buffer<int> cells_{Host{}, length};
  Param<Buffer<int>> param_{cells_};
  Touch param_bytes_;
  std::vector<Item> items_;
  std::set<std::pair<unsigned, unsigned>> edges_;
  unsigned numbers_ = 0;
};

}  // namespace edited
}  // namespace

TEST_CASE("an update refuses just the edits that bring in a hazard", "[random]") {
  const unsigned first = number_from_environment("CUDAG_RANDOM_SEED").value_or(1);
  const unsigned count = number_from_environment("CUDAG_RANDOM_COUNT").value_or(24);
  for (unsigned seed = first; seed - first < count; ++seed) {
    edited::Program program{seed};
    GraphExec exec{Host{}};
    for (int step = 0; step < 60; ++step) {
      INFO("CUDAG_RANDOM_SEED=" << seed << ", step " << step);
      // A refusal makes the next check start afresh, so most hazards are mended before the exec sees them.
      if (program.hazard() && program.below(3) == 0)
        check_refused(Errc::bad_argument, {"hazard"}, [&] { exec.update(program.top); });
      while (const auto pair = program.hazard()) program.connect(pair->first, pair->second);
      REQUIRE_NOTHROW(exec.update(program.top));
      for (std::size_t edits = 1 + program.below(3); edits > 0; --edits) program.edit();
    }
  }
}
