#include "order/dag.hpp"

#include <algorithm>
#include <cudag/node.hpp>
#include <numeric>

#include "graph/algorithms.hpp"
#include "support/thresholds.hpp"

namespace cudag::detail {
namespace {

/// Finds ancestors over full edges, ignoring vertices whose rank is below a floor. `Precedence` cannot be
/// used here, for two reasons. It counts a programmatic edge as an ordering, although such an edge cannot
/// replace a full one. Its searches also have no budget, while an update and a lowering must
/// take linear time.
class Ancestors {
 public:
  explicit Ancestors(const std::vector<std::uint32_t>& rank) : rank_{rank}, seen_(rank.size(), 0) {}

  void restart(std::uint32_t floor) noexcept {
    floor_ = floor;
    ++round_;
  }
  [[nodiscard]] bool contains(std::uint32_t vertex) const noexcept { return seen_[vertex] == round_; }

  /// Adds what precedes `vertex`, and stops early if the budget runs out.
  template <class Preds>
  void add(std::uint32_t vertex, const Preds& preds, std::int64_t& budget) {
    stack_.assign(1, vertex);
    while (!stack_.empty() && budget > 0) {
      const std::span<const Link> links = preds(stack_.back());
      stack_.pop_back();
      budget -= 1 + std::ssize(links);
      for (const Link link : links) {
        if (link.kind != EdgeKind::full || rank_[link.from] < floor_ || contains(link.from)) continue;
        seen_[link.from] = round_;
        stack_.push_back(link.from);
      }
    }
  }

 private:
  const std::vector<std::uint32_t>& rank_;
  std::vector<std::uint32_t> seen_;
  std::vector<std::uint32_t> stack_;
  std::uint32_t round_ = 0;
  std::uint32_t floor_ = 0;
};

/// The first of `links` that does not reach `vertex` in `dag`, or `none`.
std::uint32_t first_unreached(const Dag& dag, Ancestors& ancestors, std::uint32_t vertex,
                              std::span<const Link> links, std::int64_t& budget) {
  if (links.empty()) return none;
  const auto rank = [&](Link link) { return dag.rank[link.from]; };
  ancestors.restart(rank(std::ranges::min(links, {}, rank)));
  ancestors.add(vertex, [&](std::uint32_t v) { return dag.preds(v); }, budget);
  const auto found = std::ranges::find_if(links, [&](Link link) { return !ancestors.contains(link.from); });
  return found == links.end() ? none : found->from;
}

/// Lists the live predecessors of `vertex`, following full edges through dead vertices. A programmatic edge
/// from a dead vertex is listed as it is, so that it shows as a difference.
void live_preds(const Dag& dag, const std::vector<bool>& live, std::uint32_t vertex,
                std::vector<std::uint32_t>& seen, std::vector<Link>& out) {
  out.assign(dag.preds(vertex).begin(), dag.preds(vertex).end());
  const auto leads_through_dead = [&](Link link) { return !live[link.from] && link.kind == EdgeKind::full; };
  for (std::size_t i = 0; i < out.size(); ++i) {
    const Link link = out[i];
    if (!leads_through_dead(link) || std::exchange(seen[link.from], vertex) == vertex) continue;
    out.insert(out.end(), dag.preds(link.from).begin(), dag.preds(link.from).end());
  }
  std::erase_if(out, leads_through_dead);
  std::ranges::sort(out);
  out.erase(std::ranges::unique(out).begin(), out.end());
}

}  // namespace

void Dag::sort() {
  bool ascending = true;
  for (std::uint32_t vertex = 0; vertex < size(); ++vertex) {
    ascending =
        ascending && std::ranges::all_of(preds(vertex), [&](Link link) { return link.from < vertex; });
  }
  if (ascending) {
    order.resize(size());
    std::iota(order.begin(), order.end(), 0U);
  } else {
    std::vector<std::pair<std::uint32_t, std::uint32_t>> edges;
    edges.reserve(links.size());
    for (std::uint32_t vertex = 0; vertex < size(); ++vertex) {
      for (const Link link : preds(vertex)) edges.emplace_back(link.from, vertex);
      // Sorting each vertex's edges here saves `sort_topologically` a sort of all edges.
      if (preds(vertex).size() > 1) std::sort(edges.end() - std::ssize(preds(vertex)), edges.end());
    }
    order = sort_topologically(size(), std::move(edges));
  }
  rank.resize(size());
  for (std::uint32_t place = 0; place < size(); ++place) rank[order[place]] = place;
}

Dag without_implied_edges(const Dag& dag) {
  // Each list shrinks in place, in order, so that later searches run over the reduced lists.
  std::vector<Link> links = dag.links;
  std::vector<std::uint32_t> ends(dag.offsets.begin() + 1, dag.offsets.end());
  const auto kept = [&](std::uint32_t v) {
    return std::span<Link>{links.data() + dag.offsets[v], links.data() + ends[v]};
  };

  Ancestors ancestors{dag.rank};
  std::int64_t budget = 0;
  for (const std::uint32_t vertex : dag.order) {
    const std::span<Link> preds = kept(vertex);
    budget = std::max<std::int64_t>(budget, 0) + threshold::budget_per_link * (1 + std::ssize(preds));
    if (preds.size() < 2) continue;
    std::ranges::sort(preds, std::greater{}, [&](Link link) { return dag.rank[link.from]; });
    ancestors.restart(dag.rank[preds.back().from]);
    std::uint32_t count = 0;
    for (const Link link : preds) {
      if (link.kind == EdgeKind::full && ancestors.contains(link.from)) continue;
      if (link.kind == EdgeKind::full) ancestors.add(link.from, kept, budget);
      preds[count++] = link;
    }
    ends[vertex] = dag.offsets[vertex] + count;
  }

  Dag reduced{.offsets = {0}, .links = {}, .order = dag.order, .rank = dag.rank};
  for (std::uint32_t vertex = 0; vertex < dag.size(); ++vertex) {
    std::ranges::copy(kept(vertex), std::back_inserter(reduced.links));
    reduced.close_vertex();
  }
  return reduced;
}

OrderChange compare_order(const Dag& before, const Dag& after, const std::vector<bool>& live,
                          std::int64_t budget) {
  using What = OrderChange::What;
  Ancestors in_before{before.rank};
  Ancestors in_after{after.rank};
  std::vector<std::uint32_t> seen(before.size(), none);
  std::vector<Link> was;
  std::vector<Link> now;
  std::vector<Link> added;
  std::vector<Link> dropped;
  for (std::uint32_t vertex = 0; vertex < before.size(); ++vertex) {
    if (!live[vertex]) continue;
    const std::span<const Link> preds = after.preds(vertex);
    if (std::ranges::equal(before.preds(vertex), preds)) continue;
    live_preds(before, live, vertex, seen, was);
    budget -= std::ssize(was);
    now.assign(preds.begin(), preds.end());
    std::ranges::sort(now);
    added.clear();
    dropped.clear();
    std::ranges::set_difference(now, was, std::back_inserter(added));
    std::ranges::set_difference(was, now, std::back_inserter(dropped));
    for (const std::vector<Link>* links : {&added, &dropped}) {
      const auto special =
          std::ranges::find_if(*links, [](Link link) { return link.kind != EdgeKind::full; });
      if (special != links->end()) return {What::kind, special->from, vertex};
    }
    const std::uint32_t new_pred = first_unreached(before, in_before, vertex, added, budget);
    const std::uint32_t lost_pred = first_unreached(after, in_after, vertex, dropped, budget);
    if (budget <= 0) return {What::too_costly, vertex, vertex};
    if (new_pred != none) return {What::added, new_pred, vertex};
    if (lost_pred != none) return {What::dropped, lost_pred, vertex};
  }
  return {};
}

}  // namespace cudag::detail
