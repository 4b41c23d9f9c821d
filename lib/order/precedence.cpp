#include "order/precedence.hpp"

#include <algorithm>
#include <utility>

#include "support/thresholds.hpp"

namespace cudag::detail {
namespace {

std::uint64_t pair_key(std::uint32_t earlier, std::uint32_t later) noexcept {
  return std::uint64_t{earlier} << 32U | later;
}

}  // namespace

Precedence::Precedence(std::uint32_t count) {
  vertices_.reserve(std::size_t{count} + 1);
  tails_.fill(-1);
  start();
}

void Precedence::start() { vertices_.emplace_back().clock.fill(-1); }

void Precedence::add(Link link) {
  Vertex& from = vertices_[link.from];
  Vertex& to = vertices_.back();
  dag_.links.push_back(link);
  from.ancestor_of = open();
  to.depth = std::max(to.depth, from.depth + 1);
  for (std::size_t lane = 0; lane < threshold::clock_lanes; ++lane)
    to.clock[lane] = std::max(to.clock[lane], from.clock[lane]);
  if (swept_) sweep(link.from);
}

void Precedence::link(std::uint32_t from, EdgeKind kind) {
  if (kind != EdgeKind::launch_completion) return add({from, kind});
  // This edge only says that `from` has started, so link to the vertices that had finished by then.
  for (std::uint32_t i = dag_.offsets[from]; i < dag_.offsets[from + 1]; ++i) {
    const Link before = dag_.links[i];
    if (before.kind == EdgeKind::full && vertices_[before.from].ancestor_of != open()) add(before);
  }
}

void Precedence::close() {
  Vertex& vertex = vertices_.back();
  // The vertex continues the latest chain that ends in an ancestor, or else takes the lane longest unused.
  std::int32_t latest = -1;
  for (std::size_t lane = 0; lane < threshold::clock_lanes; ++lane) {
    if (vertex.clock[lane] == tails_[lane]) latest = std::max(latest, tails_[lane]);
  }
  if (latest >= 0) {
    vertex.lane = vertices_[latest].lane;
    vertex.chain = vertices_[latest].chain;
  } else {
    vertex.lane = static_cast<std::uint32_t>(std::ranges::min_element(tails_) - tails_.begin());
    vertex.chain = open();
  }
  tails_[vertex.lane] = vertex.clock[vertex.lane] = static_cast<std::int32_t>(open());
  std::sort(dag_.links.begin() + dag_.offsets.back(), dag_.links.end());
  dag_.close_vertex();
  search_cost_ = 0;
  swept_ = false;
  start();
}

Precedence::Answer Precedence::by_clock(std::uint32_t earlier, std::uint32_t later) const noexcept {
  const Vertex& first = vertices_[earlier];
  const Vertex& second = vertices_[later];
  const std::int32_t seen = second.clock[first.lane];
  if (seen < static_cast<std::int32_t>(earlier) || second.depth <= first.depth) return Answer::no;
  return vertices_[seen].chain == first.chain ? Answer::yes : Answer::unknown;
}

bool Precedence::precedes(std::uint32_t earlier, std::uint32_t later) {
  if (vertices_[earlier].ancestor_of == later) return true;
  const Answer answer = by_clock(earlier, later);
  if (answer != Answer::unknown) return answer == Answer::yes;
  if (later != open()) return search(earlier, later);
  if (!swept_ && search_cost_ <= vertices_.size() + dag_.links.size()) {
    search_cost_ += dag_.links.size() - dag_.offsets[later];
    return search(earlier, later);
  }
  if (!std::exchange(swept_, true)) {
    for (std::size_t i = dag_.offsets[later]; i < dag_.links.size(); ++i) sweep(dag_.links[i].from);
  }
  return vertices_[earlier].swept_from == later;
}

/// Marks `from` and its ancestors as ancestors of the open vertex.
void Precedence::sweep(std::uint32_t from) {
  stack_.assign(1, from);
  while (!stack_.empty()) {
    const std::uint32_t at = stack_.back();
    stack_.pop_back();
    if (std::exchange(vertices_[at].swept_from, open()) == open()) continue;
    for (const Link link : dag_.preds(at)) stack_.push_back(link.from);
  }
}

bool Precedence::search(std::uint32_t wanted, std::uint32_t start) {
  ++searches_;
  stack_.clear();
  const std::size_t end = start == open() ? dag_.links.size() : dag_.offsets[start + 1];
  for (std::size_t i = dag_.offsets[start]; i < end; ++i) stack_.push_back(dag_.links[i].from);
  for (std::uint32_t visits = 0; !stack_.empty(); ++visits) {
    const std::uint32_t at = stack_.back();
    stack_.pop_back();
    if (std::exchange(vertices_[at].searched, searches_) == searches_) continue;
    if (at == wanted) return true;
    vertices_[at].ancestor_of = start;
    const Answer answer = by_clock(wanted, at);
    if (answer == Answer::no) continue;
    const std::span<const Link> preds = dag_.preds(at);
    const auto later = std::ranges::lower_bound(preds, wanted, {}, &Link::from);
    if (answer == Answer::yes || (later != preds.end() && later->from == wanted) ||
        proven_.contains(pair_key(wanted, at))) {
      if (visits >= threshold::visits_worth_caching) proven_.insert(pair_key(wanted, start));
      vertices_[wanted].ancestor_of = start;
      return true;
    }
    // The earliest predecessor is nearest to `wanted`, so it goes on top of the stack.
    for (auto link = preds.end(); link != later;) stack_.push_back((--link)->from);
  }
  return false;
}

std::vector<bool> find_barriers(const Dag& dag) {
  // A vertex is a barrier if every earlier vertex has a successor at or before it, and every later vertex has
  // a predecessor at or after it.
  const std::uint32_t count = dag.size();
  std::vector<std::uint32_t> first_successor(count, count);
  std::vector<bool> barriers(count);
  std::int64_t least_last_predecessor = count;
  for (std::uint32_t rank = count; rank-- > 0;) {
    barriers[rank] = least_last_predecessor >= rank;
    std::int64_t last_predecessor = -1;
    for (const Link link : dag.preds(dag.order[rank])) {
      if (link.kind == EdgeKind::launch_completion) continue;
      first_successor[dag.rank[link.from]] = rank;
      last_predecessor = std::max<std::int64_t>(last_predecessor, dag.rank[link.from]);
    }
    least_last_predecessor = std::min(least_last_predecessor, last_predecessor);
  }
  std::uint32_t open_until = 0;
  for (std::uint32_t rank = 0; rank < count; ++rank) {
    if (open_until > rank) barriers[rank] = false;
    open_until = std::max(open_until, first_successor[rank]);
  }
  return barriers;
}

}  // namespace cudag::detail
