#include "plan/buffer_order.hpp"

#include <algorithm>
#include <map>

#include "kinds/fields.hpp"
#include "support/fail.hpp"

namespace cudag::detail {
namespace {

/// Answers, for one step, which others come after it and which before. It sweeps each body's order
/// outwards from the step, and only as far as the questions go. `Precedence` and `Ancestors` set up a record
/// for every vertex, and so would make a patch of one node cost as much as the graph is large.
class Relatives {
 public:
  Relatives(const Program& program, StepIndex anchor) : program_{program} {
    for (StepIndex step = anchor; step != none; step = program_.body_of(step).owner)
      sweeps_[program.steps[step].body].anchor = step;
  }

  bool follows(StepIndex step) {
    const auto [dag, sweep, distance] = locate(step);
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

  bool precedes(StepIndex step) {
    const auto [dag, sweep, distance] = locate(step);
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

 private:
  struct Sweep {
    StepIndex anchor = none;
    std::vector<bool> after{true};  // By distance from the anchor in the body's order.
    std::vector<bool> before{true};
    std::size_t expanded = 0;
  };

  [[nodiscard]] std::uint32_t rank(StepIndex step) const {
    return program_.body_of(step).dag.rank[step - program_.body_of(step).first];
  }

  /// Lifts `step` to the innermost body that also holds the anchor.
  std::tuple<const Dag*, Sweep*, std::int64_t> locate(StepIndex step) {
    while (!sweeps_.contains(program_.steps[step].body)) step = program_.body_of(step).owner;
    Sweep& sweep = sweeps_[program_.steps[step].body];
    return {&program_.body_of(step).dag, &sweep, std::int64_t{rank(step)} - rank(sweep.anchor)};
  }

  const Program& program_;
  std::map<BodyIndex, Sweep> sweeps_;
};

}  // namespace

void BufferOrder::add(StepIndex step, const Op& op) {
  for_each_binding(op, [&](const Binding& binding) {
    if (binding.source->sort() != Resource::Sort::allocation) return;
    const std::uint32_t slot = symbols_.slot_of(*binding.source);
    const StepIndex maker = symbols_.slots[slot].maker;
    const std::size_t size = allocation_bytes(program_.steps[maker].op);
    if (binding.offset + binding.bytes > size) {
      fail(Errc::bad_argument, "it needs ", binding.offset + binding.bytes, " bytes of ",
           program_.label(maker), ", which allocates ", size);
    }
    uses_.emplace_back(slot, step);
  });
}

void BufferOrder::add_free(std::uint32_t slot) { uses_.emplace_back(slot, symbols_.slots[slot].user); }

void BufferOrder::check() {
  std::ranges::sort(uses_);
  for (auto use = uses_.begin(); use != uses_.end();) {
    const std::uint32_t slot = use->first;
    const StepIndex maker = symbols_.slots[slot].maker;
    const StepIndex free = symbols_.slots[slot].user;
    Relatives of_maker{program_, maker};
    Relatives of_free{program_, free};
    for (; use != uses_.end() && use->first == slot; ++use) {
      const StepIndex step = use->second;
      if (!of_maker.follows(step)) {
        fail(Errc::bad_argument, program_.label(step), " takes the graph buffer of ", program_.label(maker),
             ", but is not ordered after it: add an edge from the allocation");
      }
      if (free != none && step != free && !of_free.precedes(step)) {
        fail(Errc::bad_argument, program_.label(step), " uses the graph buffer that ", program_.label(free),
             " frees, but is not ordered before it: add an edge to the free");
      }
    }
  }
}

}  // namespace cudag::detail
