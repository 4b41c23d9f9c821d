#include "inspect/scene.hpp"

#include <algorithm>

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

/// `around` is the figure that holds `graph`, if one does.
void compose(const Graph& graph, const Figure* around, Panel& panel, Scene& scene) {
  const NumberedGraph numbered{graph};
  panel.figures.resize(numbered.slots.size());
  for (std::uint32_t position = 0; position < numbered.slots.size(); ++position) {
    const NodeRecord& record = graph[numbered.slots[position]];
    Figure& figure = panel.figures[position];
    figure.id = text("n", scene.figures.size());
    scene.figures.emplace(node_at(graph, numbered.slots[position]), &figure);

    std::string label =
        record.name.empty() ? details(record.op) : text(record.name, "\n", details(record.op));
    if (record.op.device != Op::inherited_device) label += text("\non device ", record.op.device);
    if (!record.op.enabled) label += "\ndisabled";
    figure.lines = lines_of(label);
    figure.disabled = !record.op.enabled || (around != nullptr && around->disabled);
    figure.fill = figure.disabled ? "#ffffff" : fill_of(record);

    for (const Link link : numbered.dag.preds(position)) {
      panel.arrows.push_back({link.from, position, link.kind});
      figure.root = panel.figures[link.from].leaf = false;
    }
    figure.bodies.resize(record.bodies().size());
    for (std::size_t arm = 0; arm < figure.bodies.size(); ++arm) {
      figure.bodies[arm].title = title_of(record, arm);
      compose(*record.bodies()[arm], &figure, figure.bodies[arm], scene);
    }
  }
}

}  // namespace

Scene::Scene(const GraphDef& graph, const PictureOptions& options) : left_to_right{options.left_to_right} {
  Internals::graph(graph)->check_valid();
  compose(*Internals::graph(graph), nullptr, top, *this);
  for (const Node& node : options.marked) {
    if (const auto found = figures.find(node); found != figures.end()) found->second->marked = true;
  }
  if (!options.hazards) return;
  for (const Hazard& hazard : graph.hazards()) {
    hazards.emplace_back(figures.at(hazard.first), figures.at(hazard.second));
  }
}

}  // namespace cudag::detail
