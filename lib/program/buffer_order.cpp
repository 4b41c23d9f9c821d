#include "program/buffer_order.hpp"

#include <algorithm>
#include <map>

#include "kinds/fields.hpp"
#include "order/precedence.hpp"
#include "support/fail.hpp"
#include "support/thresholds.hpp"

namespace cudag::detail {
namespace {

std::uint32_t rank_in_body(const Program& program, ExecNodeIndex index) {
  return program.body_of(index).dag.rank[index - program.body_of(index).first];
}

/// Tells which nodes come after one node, the anchor, and which come before. Each body's order is swept
/// outwards from the anchor, only as far as the questions reach. `Precedence` and `Ancestors` set up a record
/// for every vertex, which would make a patch of one node cost time in proportion to the graph.
class Relatives {
 public:
  Relatives(const Program& program, ExecNodeIndex anchor) : program_{program} {
    for (ExecNodeIndex index = anchor; index != none; index = program_.body_of(index).owner)
      sweeps_[program.nodes[index].body].anchor = index;
  }

  bool follows(ExecNodeIndex index) {
    const auto [dag, sweep, distance] = locate(index);
    if (distance <= 0) return false;
    std::vector<bool>& after = sweep->after;
    const std::uint32_t start = rank(sweep->anchor);
    while (std::ssize(after) <= distance) {
      after.push_back(std::ranges::any_of(dag->preds(dag->order[start + after.size()]), [&](Link link) {
        return dag->rank[link.from] >= start && after[dag->rank[link.from] - start];
      }));
    }
    return after[static_cast<std::size_t>(distance)];
  }

  bool precedes(ExecNodeIndex index) {
    const auto [dag, sweep, distance] = locate(index);
    if (distance >= 0) return false;
    const std::uint32_t start = rank(sweep->anchor);
    std::vector<bool>& before = sweep->before;
    const auto back = static_cast<std::size_t>(-distance);
    for (; sweep->expanded < back; ++sweep->expanded) {
      if (sweep->expanded >= before.size() || !before[sweep->expanded]) continue;
      for (const Link link : dag->preds(dag->order[start - sweep->expanded])) {
        if (link.kind == EdgeKind::launch_completion) continue;
        const std::size_t place = start - dag->rank[link.from];
        if (place >= before.size()) before.resize(place + 1);
        before[place] = true;
      }
    }
    return back < before.size() && before[back];
  }

  /// The number of vertices that the sweeps have passed.
  [[nodiscard]] std::size_t cost() const {
    std::size_t cost = 0;
    for (const auto& [body, sweep] : sweeps_) cost += sweep.after.size() + sweep.before.size();
    return cost;
  }

 private:
  struct Sweep {
    ExecNodeIndex anchor = none;
    std::vector<bool> after{true};  // By distance from the anchor in the body's order.
    std::vector<bool> before{true};
    std::size_t expanded = 0;
  };

  [[nodiscard]] std::uint32_t rank(ExecNodeIndex index) const { return rank_in_body(program_, index); }

  /// Lifts the node at `index` to the innermost body that also holds the anchor.
  std::tuple<const Dag*, Sweep*, std::int64_t> locate(ExecNodeIndex index) {
    while (!sweeps_.contains(program_.nodes[index].body)) index = program_.body_of(index).owner;
    Sweep& sweep = sweeps_[program_.nodes[index].body];
    return {&program_.body_of(index).dag, &sweep, std::int64_t{rank(index)} - rank(sweep.anchor)};
  }

  const Program& program_;
  std::map<BodyIndex, Sweep> sweeps_;
};

/// Checks the order of many pairs of nodes in one pass over each body. This is for cases in which the sweeps
/// of `Relatives` would cover the same nodes many times.
class Questions {
 public:
  /// A node may use a buffer if it starts after the allocation, but a free must follow the end of each use.
  enum class Launches : unsigned char { order, do_not_order };

  Questions(const Program& program, Launches launches) noexcept : program_{program}, launches_{launches} {}

  void ask(std::size_t number, ExecNodeIndex earlier, ExecNodeIndex later) {
    // A body comes after those around it, so the later of two is not the one that holds both.
    while (program_.nodes[earlier].body != program_.nodes[later].body) {
      ExecNodeIndex& inner = program_.nodes[earlier].body > program_.nodes[later].body ? earlier : later;
      inner = program_.body_of(inner).owner;
    }
    by_body_[program_.nodes[later].body].push_back(
        {rank_in_body(program_, later), rank_in_body(program_, earlier), number});
  }

  /// The least number of a pair that is not in order, or `SIZE_MAX`.
  [[nodiscard]] std::size_t first_unordered() {
    std::size_t first = SIZE_MAX;
    for (auto& [body, pairs] : by_body_) {
      std::ranges::sort(pairs, {}, &Pair::later);
      const Dag& dag = program_.bodies[body].dag;
      Precedence precedence{dag.size()};
      std::uint32_t open = 0;
      for (auto pair = pairs.begin(); pair != pairs.end(); ++open, precedence.close()) {
        for (const Link link : dag.preds(dag.order[open])) {
          if (launches_ == Launches::order || link.kind != EdgeKind::launch_completion)
            precedence.link(dag.rank[link.from], EdgeKind::full);
        }
        for (; pair != pairs.end() && pair->later == open; ++pair) {
          if (pair->earlier >= open || !precedence.precedes(pair->earlier))
            first = std::min(first, pair->number);
        }
      }
    }
    return first;
  }

 private:
  struct Pair {
    std::uint32_t later;
    std::uint32_t earlier;
    std::size_t number;
  };

  const Program& program_;
  Launches launches_;
  std::map<BodyIndex, std::vector<Pair>> by_body_;
};

}  // namespace

void BufferOrder::add(ExecNodeIndex index, const Op& op) {
  for_each_binding(op, [&](const Binding& binding) {
    if (binding.source->sort() != Resource::Sort::allocation) return;
    const std::uint32_t slot = symbols_.slot_of(*binding.source);
    const ExecNodeIndex maker = symbols_.slots[slot].maker;
    const std::size_t size = allocation_bytes(program_.nodes[maker].op);
    if (binding.offset + binding.bytes > size) {
      fail(Errc::bad_argument, "it needs ", binding.offset + binding.bytes, " bytes of ",
           program_.label(maker), ", which allocates ", size);
    }
    uses_.emplace_back(slot, index);
  });
}

void BufferOrder::add_free(std::uint32_t slot) { uses_.emplace_back(slot, symbols_.slots[slot].user); }

std::size_t BufferOrder::count_ordered(std::span<const Use> uses) const {
  Questions after_allocation{program_, Questions::Launches::order};
  Questions before_free{program_, Questions::Launches::do_not_order};
  for (std::size_t i = 0; i < uses.size(); ++i) {
    const auto [slot, index] = uses[i];
    const SymbolTable::Slot& symbol = symbols_.slots[slot];
    after_allocation.ask(i, symbol.maker, index);
    if (symbol.user != none && index != symbol.user) before_free.ask(i, index, symbol.user);
  }
  return std::min({uses.size(), after_allocation.first_unordered(), before_free.first_unordered()});
}

void BufferOrder::check() {
  std::ranges::sort(uses_);
  std::size_t cost = 0;
  for (auto use = uses_.begin(); use != uses_.end();) {
    if (cost > threshold::sweeps_per_pass * program_.nodes.size()) {
      // Many buffers are alive at once, so check them in one pass, and sweep only to name a use that is out
      // of order.
      use += static_cast<std::ptrdiff_t>(count_ordered({use, uses_.end()}));
      if (use == uses_.end()) return;
    }
    const std::uint32_t slot = use->first;
    const ExecNodeIndex maker = symbols_.slots[slot].maker;
    const ExecNodeIndex free = symbols_.slots[slot].user;
    Relatives of_maker{program_, maker};
    Relatives of_free{program_, free};
    for (; use != uses_.end() && use->first == slot; ++use) {
      const ExecNodeIndex index = use->second;
      if (!of_maker.follows(index)) {
        fail(Errc::bad_argument, program_.label(index), " takes the graph buffer of ", program_.label(maker),
             ", but is not ordered after it: add an edge from the allocation");
      }
      if (free != none && index != free && !of_free.precedes(index)) {
        fail(Errc::bad_argument, program_.label(index), " uses the graph buffer that ", program_.label(free),
             " frees, but is not ordered before it: add an edge to the free");
      }
    }
    cost += of_maker.cost() + of_free.cost();
  }
}

}  // namespace cudag::detail
