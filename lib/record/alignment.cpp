#include "record/alignment.hpp"

#include <algorithm>

#include "kinds/comparison.hpp"
#include "program/op_hash.hpp"
#include "support/thresholds.hpp"

namespace cudag::detail {
namespace {

bool can_become(const Op& was, const Work& now) {
  if (was.kind != now.op->kind) return false;
  if (was.kind == NodeKind::child) return same_call(was, now);
  return with_topology(0, {&was, was.fields.data()}) == with_topology(0, now);
}

bool calls_the_same(const Op& was, const Work& now) {
  // A host callable with state is a new one at each step.
  return (was.subject == now.op->subject || was.kind == NodeKind::host) && can_become(was, now);
}

/// Walks along both sequences while their calls are `Alike`, and bridges each gap to where they are again.
template <bool (&Alike)(const Op&, const Work&)>
class Aligner {
 public:
  Aligner(const CallGraph& model, std::span<const Work> calls) noexcept : model_{model}, calls_{calls} {}

  std::optional<Alignment> run() {
    std::size_t misses_left = 2 + calls_.size() / threshold::calls_for_a_miss;
    origins_.reserve(calls_.size());
    while (left().was > 0 || left().now > 0) {
      if (left().was > 0 && left().now > 0 && Alike(model_[next_], calls_[origins_.size()])) {
        origins_.push_back(next_++);
        continue;
      }
      const std::optional<Gap> gap = nearest_gap();
      if (!gap && misses_left-- == 0) return std::nullopt;
      bridge(gap.value_or(
          Gap{std::min(left().was, threshold::most_spliced), std::min(left().now, threshold::most_spliced)}));
      if (spliced_ > threshold::most_spliced) return std::nullopt;
    }
    return Alignment{std::move(origins_), std::move(bridged_)};
  }

 private:
  /// Numbers of calls in each sequence.
  struct Gap {
    std::uint32_t was;
    std::uint32_t now;
  };

  [[nodiscard]] Gap left() const noexcept {
    return {model_.size() - next_, static_cast<std::uint32_t>(calls_.size() - origins_.size())};
  }

  [[nodiscard]] bool agree_after(Gap gap) const {
    constexpr std::uint32_t convincing = 3;
    if (gap.was > left().was || gap.now > left().now) return false;
    const Gap rest{left().was - gap.was, left().now - gap.now};
    const std::uint32_t run = std::min({convincing, rest.was, rest.now});
    for (std::uint32_t i = 0; i < run; ++i) {
      if (!Alike(model_[next_ + gap.was + i], calls_[origins_.size() + gap.now + i])) return false;
    }
    return run > 0 || rest.was == rest.now;
  }

  [[nodiscard]] std::optional<Gap> nearest_gap() const {
    for (std::uint32_t longer = 1; longer <= threshold::most_spliced; ++longer) {
      for (std::uint32_t fewer = 0; fewer <= longer; ++fewer) {
        // Among equal calls, any gap fits. So the one that evens out the rest comes first.
        Gap gap{longer, longer - fewer};
        if (left().now > left().was) std::swap(gap.was, gap.now);
        if (agree_after(gap)) return gap;
        if (fewer > 0 && agree_after({gap.now, gap.was})) return Gap{gap.now, gap.was};
      }
    }
    return std::nullopt;
  }

  void bridge(Gap gap) {
    while (gap.was > 0 || gap.now > 0) {
      const auto pairs = gap.was == gap.now ? can_become : calls_the_same;
      if (gap.was > 0 && gap.now > 0 && pairs(model_[next_], calls_[origins_.size()])) {
        bridged_.push_back(static_cast<std::uint32_t>(origins_.size()));
        origins_.push_back(next_++);
        gap = {gap.was - 1, gap.now - 1};
        continue;
      }
      ++spliced_;
      if (gap.was > gap.now) {
        ++next_;
        --gap.was;
      } else {
        origins_.push_back(none);
        --gap.now;
      }
    }
  }

  const CallGraph& model_;
  std::span<const Work> calls_;
  std::vector<std::uint32_t> origins_;
  std::vector<std::uint32_t> bridged_;  // The positions that were paired without being alike.
  std::uint32_t next_ = 0;              // The model's first call that has not been passed.
  std::uint32_t spliced_ = 0;
};

}  // namespace

std::optional<Alignment> align(const CallGraph& model, std::span<const Work> calls) {
  // Arguments tell apart the launches of one kernel, unless most of them have changed.
  if (auto exact = Aligner<same_call>{model, calls}.run()) return exact;
  std::optional<Alignment> loose = Aligner<calls_the_same>{model, calls}.run();
  if (!loose) return loose;
  loose->doubtful.clear();
  for (std::uint32_t position = 0; position < calls.size(); ++position) {
    if (loose->origins[position] != none) loose->doubtful.push_back(position);
  }
  return loose;
}

}  // namespace cudag::detail
