#include "capture/captured_work.hpp"

#include <algorithm>
#include <map>

#include "graph/resolve.hpp"
#include "kinds/comparison.hpp"
#include "kinds/fields.hpp"
#include "support/fail.hpp"

namespace cudag::detail {
namespace {

/// The argument of a kernel that has byte `at` of its fields.
const Parameter* parameter_at(const Op& op, std::size_t at) {
  const std::span<const Parameter> parameters = as<Routine>(op.subject).parameters;
  return &*(std::ranges::upper_bound(parameters, at - launch_fields_bytes, {}, &Parameter::offset) - 1);
}

/// Whether byte `at` of the fields is in an argument that may be a struct.
bool may_be_padding(const Op& op, std::size_t at) {
  if (op.kind != NodeKind::kernel || at < launch_fields_bytes) return false;
  const Parameter& parameter = *parameter_at(op, at);
  return parameter.declared == Parameter::Declaration::other || parameter.size > sizeof(std::uint64_t);
}

/// How messages name the field of `op` that has byte `at`.
std::string field_at(const Op& op, std::size_t at) {
  if (op.kind == NodeKind::alloc) return "the size";
  if (op.kind != NodeKind::kernel) return at < sizeof(Region) ? "the destination" : "the source or value";
  if (at < launch_fields_bytes) return "the launch configuration";
  const Parameter* parameter = parameter_at(op, at);
  return text(
      may_be_padding(op, at) ? text("byte ", at - launch_fields_bytes - parameter->offset, " of ") : "",
      "argument ", parameter - as<Routine>(op.subject).parameters.data());
}

}  // namespace

CapturedWork::CapturedWork(const Graph& graph, std::span<const NodeId> nodes) { add(graph, nodes); }

void CapturedWork::add(const Graph& graph, std::span<const NodeId> nodes) {
  std::map<std::uint32_t, std::size_t> positions;
  for (const NodeId node : nodes) positions.emplace(node.slot, positions.size());
  for (const NodeId node : nodes) {
    const NodeRecord& record = graph[node.slot];
    Bytes scratch;
    const Work work = resolve(record.op, WithoutExec{}, scratch);
    Entry& entry = entries_.emplace_back(
        Entry{graph.label(node.slot), bare_op(work), {}, std::vector<bool>(record.op.fields.size())});
    entry.op.subject = record.op.subject;
    for (const Binding& binding : record.op.bindings) {
      if (is_setting(binding)) entry.op.bindings.push_back(Binding{binding});
    }
    graph.topology().for_each_in(node.slot, [&](const EdgeRecord& edge) {
      entry.preds.emplace_back(positions[edge.from], edge.kind);
    });
    std::ranges::sort(entry.preds);
    for (const GraphPtr& body : record.bodies()) {
      std::vector<NodeId> inner;
      body->for_each_node([&](std::uint32_t slot, const NodeRecord&) { inner.push_back(body->id_of(slot)); });
      add(*body, inner);
    }
  }
}

void CapturedWork::ignore_padding(const CapturedWork& other) {
  for (std::size_t i = 0; i < std::min(entries_.size(), other.entries_.size()); ++i) {
    const Op& op = entries_[i].op;
    const Op& before = other.entries_[i].op;
    if (before.fields.size() != op.fields.size()) continue;
    for (std::size_t at = 0; at < op.fields.size(); ++at) {
      // A word that comes out differently each time may still have one equal byte.
      const std::size_t word = at - at % sizeof(std::uint32_t);
      const std::size_t bytes = std::min(sizeof(std::uint32_t), op.fields.size() - word);
      entries_[i].padding[at] =
          may_be_padding(op, at) && std::memcmp(&before.fields[word], &op.fields[word], bytes) != 0;
    }
  }
}

std::string CapturedWork::difference(const CapturedWork& real) const {
  for (std::size_t i = 0; i < std::min(entries_.size(), real.entries_.size()); ++i) {
    const auto& [label, op, preds, padding] = entries_[i];
    const Op& wanted = real.entries_[i].op;
    if (op.kind != wanted.kind || op.fields.size() != wanted.fields.size() ||
        (op.kind == NodeKind::kernel && !op.subject->same_as(*wanted.subject))) {
      return text(label, " takes the place of ", real.entries_[i].label);
    }
    if (preds != real.entries_[i].preds) return text(label, " has other predecessors");
    if (!same_setting(op, wanted)) return text(label, " has other launch attributes");
    for (std::size_t at = 0; at < op.fields.size(); ++at) {
      if (op.fields[at] != wanted.fields[at] && !padding[at] && !real.entries_[i].padding[at])
        return text(field_at(op, at), " of ", label, " differs");
    }
  }
  if (entries_.size() > real.entries_.size())
    return text(entries_[real.entries_.size()].label, " is one too many");
  if (entries_.size() < real.entries_.size())
    return text(real.entries_[entries_.size()].label, " is missing");
  return {};
}

}  // namespace cudag::detail
