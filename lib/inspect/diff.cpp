#include <algorithm>
#include <cudag/diff.hpp>

#include "graph/live_node.hpp"
#include "graph/symbols.hpp"
#include "graph/used_conditions.hpp"
#include "kinds/comparison.hpp"
#include "order/uses.hpp"
#include "patch/pairing.hpp"
#include "support/fail.hpp"

namespace cudag {
namespace detail {
namespace {

using Kind = Difference::Kind;

/// Gives symbols made-up values that are far apart, and equal for those that were matched.
class MatchedSymbols final : public Environment {
 public:
  using Environment::value_of;
  [[nodiscard]] std::uint64_t value_of(const Resource& symbol) const override {
    constexpr unsigned offset_bits = 40;
    constexpr std::uint64_t past_addresses = std::uint64_t{1} << 63U;
    const std::uint64_t pass = odd_passes && symbol.sort() == Resource::Sort::pass ? 1 : 0;
    return values_.try_emplace(&symbol, past_addresses | values_.size() << offset_bits).first->second + pass;
  }

  void match(const Resource& before, const Resource& after) {
    const std::uint64_t value = value_of(before);
    values_[&after] = value;
  }

  bool odd_passes = false;

 private:
  mutable std::unordered_map<const Resource*, std::uint64_t> values_;
};

/// Two graphs or bodies, and for each slot of either, its match in the other.
struct Matching {
  const Graph* before;
  const Graph* after;
  std::vector<std::uint32_t> forward;
  std::vector<std::uint32_t> backward;
};

Matching match_nodes(const Graph& before, const Graph& after) {
  Matching matching{&before, &after, std::vector(before.slot_count(), none),
                    std::vector(after.slot_count(), none)};
  NodesByName unmatched;
  for (auto slot = before.nodes().tail; slot != none; slot = before[slot].links.previous) {
    unmatched.prepend(before[slot].name, slot);
  }
  after.for_each_node([&](std::uint32_t slot, const NodeRecord& record) {
    const std::uint32_t twin = matching.backward[slot] = unmatched.take(record.name);
    if (twin != none) matching.forward[twin] = slot;
  });
  return matching;
}

std::string condition_defaults(std::span<const ResourcePtr> conditions) {
  std::string list;
  for (const ResourcePtr& condition : conditions) {
    list += text(list.empty() ? "" : ", ", as<ConditionSymbol>(condition).default_value);
  }
  return text("{", list, "}");
}

class Differ {
 public:
  Differ(const Graph& before, const Graph& after) : before_{before}, after_{after} {}

  std::vector<Difference> run() && {
    // A node may take a symbol of any body, so all are matched before any is compared.
    match(before_, after_);
    for (const Matching& matching : matchings_) {
      compare_conditions(matching);
      compare_nodes(matching);
      compare_edges(matching);
    }
    return std::move(differences_);
  }

 private:
  void match(const Graph& before, const Graph& after) {
    const std::size_t index = matchings_.size();
    matchings_.push_back(match_nodes(before, after));
    const std::vector<ResourcePtr> earlier = used_before_.of(before);
    const std::vector<ResourcePtr> later = used_after_.of(after);
    for (std::size_t i = 0; i < std::min(earlier.size(), later.size()); ++i) {
      symbols_.match(*earlier[i], *later[i]);
    }
    before.for_each_node([&](std::uint32_t slot, const NodeRecord& was) {
      const std::uint32_t other = matchings_[index].forward[slot];
      if (other == none || after[other].op.kind != was.op.kind) return;
      const NodeRecord& now = after[other];
      if (was.op.kind == NodeKind::alloc || was.op.kind == NodeKind::repeat)
        symbols_.match(*was.op.subject, *now.op.subject);
      for (std::size_t arm = 0; arm < std::min(was.bodies().size(), now.bodies().size()); ++arm) {
        match(*was.bodies()[arm], *now.bodies()[arm]);
      }
    });
  }

  void add(const Matching& matching, Kind kind, std::uint32_t was, std::uint32_t now, std::string message) {
    differences_.push_back({kind,
                            was == none ? Node{} : node_at(*matching.before, was),
                            now == none ? Node{} : node_at(*matching.after, now),
                            {},
                            std::move(message)});
  }

  void add_field(const Matching& matching, std::uint32_t was, std::uint32_t now, const FieldChange& change) {
    const std::string subject = now == none ? "the graph" : label_within(after_, *matching.after, now);
    add(matching, Kind::field, was, now,
        text(subject, ": ", change.field, " changed",
             change.before == change.after ? "" : text(" from ", change.before, " to ", change.after)));
    differences_.back().field = change.field;
  }

  void compare_conditions(const Matching& matching) {
    const auto& [before, after, forward, backward] = matching;
    const FieldChange change{"condition defaults", condition_defaults(used_before_.of(*before)),
                             condition_defaults(used_after_.of(*after))};
    if (change.before == change.after) return;
    if (before == &before_) return add_field(matching, none, none, change);
    add_field({before->parent(), after->parent(), {}, {}}, before->parent_slot(), after->parent_slot(),
              change);
  }

  void compare_nodes(const Matching& matching) {
    matching.before->for_each_node([&](std::uint32_t slot, const NodeRecord&) {
      if (matching.forward[slot] != none) return compare_node(matching, slot, matching.forward[slot]);
      add(matching, Kind::node_removed, slot, none,
          text(label_within(before_, *matching.before, slot), " was removed"));
    });
    matching.after->for_each_node([&](std::uint32_t slot, const NodeRecord&) {
      if (matching.backward[slot] != none) return;
      add(matching, Kind::node_added, none, slot,
          text(label_within(after_, *matching.after, slot), " was added"));
    });
  }

  void compare_node(const Matching& matching, std::uint32_t was_slot, std::uint32_t now_slot) {
    const NodeRecord& was = (*matching.before)[was_slot];
    const NodeRecord& now = (*matching.after)[now_slot];
    const auto note = [&](const FieldChange& change) { add_field(matching, was_slot, now_slot, change); };
    if (was.op.kind != now.op.kind)
      return note({"kind", text(to_string(was.op.kind)), text(to_string(now.op.kind))});
    if (was.bodies().size() != now.bodies().size()) {
      note({"branch count", text(was.bodies().size()), text(now.bodies().size())});
    }
    std::ranges::for_each(blaming([&] { return matching.after->label(now_slot); },
                                  [&] { return changes_in_any_pass(was.op, now.op); }),
                          note);
  }

  std::vector<FieldChange> changes_in_any_pass(const Op& was, const Op& now) {
    std::vector<FieldChange> changes = changed_fields(was, now, symbols_);
    if (!alternates(was) && !alternates(now)) return changes;
    symbols_.odd_passes = true;
    for (FieldChange& change : changed_fields(was, now, symbols_)) {
      if (std::ranges::count(changes, change.field, &FieldChange::field) == 0)
        changes.push_back(std::move(change));
    }
    symbols_.odd_passes = false;
    return changes;
  }

  /// Calls `visit(edge, twin)` for each edge of `graph` whose ends both have a match.
  template <class F>
  static void for_each_comparable_edge(const Graph& graph, std::span<const std::uint32_t> match,
                                       const Graph& other, const F& visit) {
    const Topology& topology = graph.topology();
    for (auto index = topology.all().head; index != none; index = topology.edge(index).all.next) {
      const EdgeRecord& edge = topology.edge(index);
      if (match[edge.from] == none || match[edge.to] == none) continue;
      const std::uint32_t twin = other.topology().find(match[edge.from], match[edge.to]);
      visit(edge, twin == none ? nullptr : &other.topology().edge(twin));
    }
  }

  void compare_edges(const Matching& matching) {
    const Graph& before = *matching.before;
    const Graph& after = *matching.after;
    const auto note = [&](Kind kind, std::uint32_t from, std::uint32_t to, std::string_view what) {
      add(matching, kind, matching.backward[to], to,
          text("the edge ", after.label(from), " -> ", label_within(after_, after, to), " ", what));
    };
    for_each_comparable_edge(
        before, matching.forward, after, [&](const EdgeRecord& edge, const EdgeRecord* twin) {
          if (twin == nullptr) {
            note(Kind::edge_removed, matching.forward[edge.from], matching.forward[edge.to], "was removed");
          } else if (twin->kind != edge.kind) {
            note(Kind::edge_kind, twin->from, twin->to,
                 text("changed from ", to_string(edge.kind), " to ", to_string(twin->kind)));
          }
        });
    for_each_comparable_edge(after, matching.backward, before,
                             [&](const EdgeRecord& edge, const EdgeRecord* twin) {
                               if (twin == nullptr) note(Kind::edge_added, edge.from, edge.to, "was added");
                             });
  }

  const Graph& before_;
  const Graph& after_;
  UsedConditions used_before_{before_};
  UsedConditions used_after_{after_};
  MatchedSymbols symbols_;
  std::vector<Matching> matchings_;
  std::vector<Difference> differences_;
};

}  // namespace
}  // namespace detail

std::vector<Difference> diff(const GraphDef& before, const GraphDef& after) {
  const Graph& first = *Internals::graph(before);
  const Graph& second = *Internals::graph(after);
  first.check_valid();
  second.check_valid();
  return detail::Differ{first, second}.run();
}

}  // namespace cudag
