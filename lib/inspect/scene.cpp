#include "inspect/scene.hpp"

#include <algorithm>
#include <map>

#include "graph/kind.hpp"
#include "graph/live_node.hpp"
#include "graph/resolve.hpp"
#include "kernels/routine.hpp"
#include "kinds/launch_config.hpp"
#include "order/uses.hpp"
#include "support/fail.hpp"
#include "support/wording.hpp"

namespace cudag::detail {
namespace {

/// The work of a node as far as a picture shows it. Packs are evaluated only for a size.
Work shown_work(const Op& op, Bytes& scratch) {
  if (op.kind == NodeKind::kernel) return with_present_config(op, scratch);
  scratch.resize(op.fields.size());
  std::ranges::copy(op.fields, scratch.begin());
  for (const Binding& binding : op.bindings) {
    if (binding.form == Binding::Form::region || (op.kind == NodeKind::repeat && binding.symbolic())) {
      resolve(binding, WithoutExec{}, scratch.data() + binding.position);
    }
  }
  return {&op, scratch.data()};
}

std::string details(const Op& op) {
  Bytes scratch;
  return info(op.kind).caption(shown_work(op, scratch));
}

const char* fill_of(const NodeRecord& record) noexcept {
  const NodeKind kind = record.op.kind;
  if (!record.bodies().empty()) return "#f6f8fa";
  if (kind == NodeKind::kernel || kind == NodeKind::task) return "#dafbe1";
  if (kind == NodeKind::alloc || kind == NodeKind::free) return "#fbefff";
  if (kind == NodeKind::host) return "#fff8c5";
  return info(kind).operands > 0 ? "#ddf4ff" : "#eaeef2";
}

std::string title_of(const NodeRecord& record, std::size_t arm) {
  if (record.op.kind == NodeKind::switch_on) return text("case ", arm);
  if (record.bodies().size() == 1) return {};
  return arm == 0 ? "then" : "else";
}

/// The label of a folded chain: how many nodes it has, and its most common kernels and kinds.
std::string summary(std::span<const NodeRecord* const> chain) {
  constexpr std::size_t most_listed = 5;
  std::map<std::string, std::size_t> counts;
  for (const NodeRecord* record : chain) {
    const std::string kernel = record->op.kind == NodeKind::kernel ? short_kernel_name(record->op) : "";
    ++counts[kernel.empty() ? text(to_string(record->op.kind)) : kernel];
  }
  std::vector<std::pair<std::string, std::size_t>> sorts{counts.begin(), counts.end()};
  std::ranges::sort(sorts, [](const auto& a, const auto& b) {
    return std::tie(b.second, a.first) < std::tie(a.second, b.first);
  });
  std::string label = text(chain.size(), " nodes in a chain");
  if (!chain.front()->name.empty()) label += text("\nfrom ", chain.front()->name);
  if (!chain.back()->name.empty()) label += text("\nto ", chain.back()->name);
  std::size_t rest = chain.size();
  for (const auto& [name, count] : std::span{sorts}.first(std::min(sorts.size(), most_listed))) {
    label += text("\n", count, " \u00D7 ", name);
    rest -= count;
  }
  return rest == 0 ? label : text(label, "\nand ", rest, " more");
}

std::string caption(const NodeRecord& record) {
  std::string label = record.name.empty() ? details(record.op) : text(record.name, "\n", details(record.op));
  if (record.op.device != Op::inherited_device) label += text("\non device ", record.op.device);
  return record.op.enabled ? label : label + "\ndisabled";
}

class SceneBuilder {
 public:
  /// The nodes in `unfolded` are never folded into a chain.
  SceneBuilder(Scene& scene, std::size_t fold_chains, NodeSet unfolded)
      : scene_{scene}, shortest_fold_{fold_chains}, unfolded_{std::move(unfolded)} {}

  /// `around` is the figure that holds `graph`, if one does.
  void build(const Graph& graph, const Figure* around, Panel& panel) {
    const NumberedGraph numbered{graph};
    const std::vector<std::vector<std::uint32_t>> groups = grouped(graph, numbered);
    std::vector<std::uint32_t> figure_of(numbered.slots.size());
    for (std::uint32_t index = 0; index < groups.size(); ++index) {
      for (const std::uint32_t position : groups[index]) figure_of[position] = index;
    }
    panel.figures.resize(groups.size());
    for (std::uint32_t index = 0; index < groups.size(); ++index) {
      Figure& figure = panel.figures[index];
      figure.id = text("n", scene_.figures.size());
      std::vector<const NodeRecord*> records;
      for (const std::uint32_t position : groups[index]) {
        records.push_back(&graph[numbered.slots[position]]);
        scene_.figures.emplace(node_at(graph, numbered.slots[position]), &figure);
      }
      const NodeRecord& record = *records.front();
      figure.lines = lines_of(records.size() > 1 ? summary(records) : caption(record));
      figure.disabled = !record.op.enabled || (around != nullptr && around->disabled);
      figure.fill = figure.disabled ? "#ffffff" : records.size() > 1 ? "#f6f8fa" : fill_of(record);

      for (const Link link : numbered.dag.preds(groups[index].front())) {
        panel.arrows.push_back({figure_of[link.from], index, link.kind});
        figure.root = panel.figures[figure_of[link.from]].leaf = false;
      }
      figure.bodies.resize(record.bodies().size());
      for (std::size_t arm = 0; arm < figure.bodies.size(); ++arm) {
        figure.bodies[arm].title = title_of(record, arm);
        build(*record.bodies()[arm], &figure, figure.bodies[arm]);
      }
    }
  }

 private:
  /// For each position, the next in its chain, if both may be folded.
  [[nodiscard]] std::vector<std::uint32_t> chain_links(const Graph& graph,
                                                       const NumberedGraph& numbered) const {
    const std::size_t size = numbered.slots.size();
    std::vector<std::uint32_t> next(size, none);
    if (shortest_fold_ == 0) return next;
    std::vector<std::uint32_t> successors(size);
    std::vector<bool> alone(size);
    for (std::uint32_t position = 0; position < size; ++position) {
      const NodeRecord& record = graph[numbered.slots[position]];
      if (!record.op.enabled || !record.bodies().empty() || record.op.device != Op::inherited_device ||
          unfolded_.contains(node_at(graph, numbered.slots[position])))
        alone[position] = true;
      for (const Link link : numbered.dag.preds(position)) {
        ++successors[link.from];
        if (link.kind != EdgeKind::full) alone[position] = alone[link.from] = true;
      }
    }
    for (std::uint32_t position = 0; position < size; ++position) {
      const auto preds = numbered.dag.preds(position);
      if (preds.size() != 1 || alone[position]) continue;
      if (const auto from = preds.front().from; successors[from] == 1 && !alone[from]) next[from] = position;
    }
    return next;
  }

  /// The positions that each figure stands for, in their order along the chain.
  [[nodiscard]] std::vector<std::vector<std::uint32_t>> grouped(const Graph& graph,
                                                                const NumberedGraph& numbered) const {
    const std::vector<std::uint32_t> next = chain_links(graph, numbered);
    std::vector<bool> follows(next.size());
    for (const std::uint32_t position : next) {
      if (position != none) follows[position] = true;
    }
    std::vector<std::vector<std::uint32_t>> groups;
    for (std::uint32_t head = 0; head < next.size(); ++head) {
      if (follows[head]) continue;
      std::vector<std::uint32_t> chain;
      for (std::uint32_t position = head; position != none; position = next[position])
        chain.push_back(position);
      if (chain.size() >= shortest_fold_) {
        groups.push_back(std::move(chain));
      } else {
        for (const std::uint32_t position : chain) groups.push_back({position});
      }
    }
    return groups;
  }

  Scene& scene_;
  std::size_t shortest_fold_;
  NodeSet unfolded_;
};

}  // namespace

Scene::Scene(const GraphDef& graph, const PictureOptions& options) : left_to_right{options.left_to_right} {
  Internals::graph(graph)->check_valid();
  const std::vector<Hazard> found = options.hazards ? graph.hazards() : std::vector<Hazard>{};
  NodeSet unfolded = options.marked;
  for (const Hazard& hazard : found) {
    unfolded.insert(hazard.first);
    unfolded.insert(hazard.second);
  }
  SceneBuilder{*this, options.fold_chains, std::move(unfolded)}.build(*Internals::graph(graph), nullptr, top);
  for (const Node& node : options.marked) {
    if (const auto figure = figures.find(node); figure != figures.end()) figure->second->marked = true;
  }
  for (const Hazard& hazard : found)
    hazards.emplace_back(figures.at(hazard.first), figures.at(hazard.second));
}

}  // namespace cudag::detail
