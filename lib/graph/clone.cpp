#include <unordered_map>

#include "graph/graph.hpp"
#include "graph/symbols.hpp"

namespace cudag::detail {

/// Copies a tree of graphs, and then points the copy at its own conditions and allocations.
class Cloner {
 public:
  explicit Cloner(Allocations allocations) noexcept : allocations_{allocations} {}

  GraphPtr run(const Graph& graph) {
    GraphPtr result = copy(graph);
    if (!symbols_.empty()) rebind(*result);
    return result;
  }

 private:
  GraphPtr copy(const Graph& from) {
    auto to = std::make_shared<Graph>();
    to->origin_ = from.id_;
    to->topology_ = from.topology_;
    to->serial_ = to->copied_serial_ = from.serial_;
    to->conditions_made_ = to->copied_conditions_ = from.conditions_made_;
    to->free_ = from.free_;
    for (const ResourcePtr& condition : from.conditions_) {
      const auto& symbol = as<ConditionSymbol>(condition);
      to->conditions_.push_back(
          std::make_shared<ConditionSymbol>(to->id_, symbol.index, symbol.default_value));
      symbols_.emplace(&symbol, to->conditions_.back());
    }
    for (std::uint32_t slot = 0; slot < from.slot_count(); ++slot) {
      NodeRecord& record = to->records_.emplace_back();
      record.generation = from[slot].generation;
      record.links = from[slot].links;
    }
    from.for_each_node([&](std::uint32_t slot, const NodeRecord& original) {
      NodeRecord& record = to->records_[slot];
      record.op = original.op;
      record.name = original.name;
      record.serial = original.serial;
      if (original.body_list) record.body_list = std::make_unique<std::vector<GraphPtr>>();
      for (const GraphPtr& body : original.bodies()) record.body_list->push_back(copy(*body));
      const NodeKind kind = original.op.kind;
      if (kind == NodeKind::repeat)
        symbols_.emplace(original.op.subject.get(), std::make_shared<PassSymbol>());
      if (allocations_ == Allocations::leave_out && (kind == NodeKind::alloc || kind == NodeKind::free)) {
        record.op = Op{NodeKind::empty};
      } else if (kind == NodeKind::alloc) {
        auto allocation = std::make_shared<Allocation>();
        allocation->node = {to, to->id_of(slot)};
        allocation->captured_address = as<Allocation>(original.op.subject).captured_address;
        allocation->taken_up = as<Allocation>(original.op.subject).taken_up.load();
        symbols_.emplace(original.op.subject.get(), std::move(allocation));
      }
      to->enlist(record, slot);
      to->adopt_bodies(slot);
    });
    return to;
  }

  void rebind(Graph& graph) {
    graph.for_each_node([&](std::uint32_t slot, const NodeRecord& record) {
      Op& op = graph.records_[slot].op;
      if (op.subject && rebind(op.subject) && op.subject->sort() == Resource::Sort::condition) {
        as<ConditionSymbol>(op.subject).controlled = {graph.weak_from_this(), graph.id_of(slot)};
      }
      rebind(op);
      for (const GraphPtr& body : record.bodies()) rebind(*body);
    });
  }

  // Each returns whether it changed anything.
  bool rebind(Op& op) {
    bool changed = false;
    for (Binding& binding : op.bindings) changed = rebind(binding.source) || changed;
    return changed;
  }

  bool rebind(ResourcePtr& source) {
    if (source->sort() == Resource::Sort::pack) {
      Op call = as<PackSource>(source).call;
      if (!rebind(call)) return false;
      source = make_pack_source(std::move(call));
      return true;
    }
    const auto found = symbols_.find(source.get());
    if (found != symbols_.end()) source = found->second;
    return found != symbols_.end();
  }

  Allocations allocations_;
  std::unordered_map<const Resource*, ResourcePtr> symbols_;
};

GraphPtr clone(const Graph& graph, Allocations allocations) {
  graph.check_valid();
  return Cloner{allocations}.run(graph);
}

}  // namespace cudag::detail
