#include "order/uses.hpp"

#include <algorithm>
#include <cudag/unknown_accesses.hpp>

#include "graph/kind.hpp"
#include "graph/resolve.hpp"
#include "graph/symbols.hpp"
#include "kinds/fields.hpp"
#include "support/fail.hpp"

namespace cudag {
namespace detail {
namespace {

using Sort = Resource::Sort;

std::uintptr_t number_of(const std::byte* address) noexcept {
  return reinterpret_cast<std::uintptr_t>(address);
}

/// `use` with the bytes that `binding` names. They are none if it names no memory.
Use located(Use use, const Binding& binding) {
  std::size_t bytes = binding.bytes;
  use.writes = binding.access == Access::write;
  switch (binding.source->sort()) {
    case Sort::memory:
      use.memory = &as<Memory>(binding.source);
      use.begin = number_of(use.memory->data) + binding.offset;
      break;
    case Sort::param: {
      const Slice& slice = as<ParamState>(binding.source).value()->slice;
      use.memory = slice.memory.get();
      use.begin = number_of(slice.data) + binding.offset;
      bytes = std::min(bytes, slice.bytes - std::min(binding.offset, slice.bytes));
      break;
    }
    case Sort::allocation:
      use.symbol = binding.source.get();
      use.begin = binding.offset;
      break;
    case Sort::condition:
      use.symbol = binding.source.get();
      use.writes = true;
      use.end = 1;
      return use;
    case Sort::pack:
    case Sort::other:
      return use;
  }
  use.end = use.begin + (binding.access == Access::none ? 0 : bytes);
  return use;
}

void append_operand(const Op& op, Site site, Use use, std::vector<Use>& uses) {
  auto region = load<Region>(op.fields.data() + site.position);
  use.begin = number_of(region.data);
  for (const Binding& binding : op.bindings) {
    if (binding.argument != site.argument) continue;
    if (binding.form == Binding::Form::object) return;  // A CUDA array has no addresses.
    if (binding.form == Binding::Form::value) {
      resolve(binding, WithoutExec{}, reinterpret_cast<std::byte*>(&use.begin));
      continue;
    }
    if (binding.source->sort() == Sort::other) continue;
    use.begin = 0;
    use = located(use, binding);
    if (binding.form == Binding::Form::region) region.bytes = use.end - use.begin;
  }
  use.writes = site.access == Access::write && info(op.kind).target == Touch::written;
  Pitch rows = rows_of(region);
  if (volume(rows) == 0) return;
  if (extent(rows) == volume(rows)) rows = {volume(rows), 1, 1, 0, 0};
  const std::uintptr_t start = use.begin;
  for (std::size_t slice = 0; slice < rows.depth; ++slice) {
    for (std::size_t row = 0; row < rows.height; ++row) {
      use.begin = start + slice * rows.slice + row * rows.row;
      use.end = use.begin + rows.width;
      uses.push_back(use);
    }
  }
}

void append_own_uses(const Op& op, const Use& blank, Purpose purpose, std::vector<Use>& uses) {
  const KindInfo& kind = info(op.kind);
  const auto append = [&](const Binding& binding) {
    if (const Use use = located(blank, binding); use.begin < use.end) uses.push_back(use);
  };
  for (const Binding& binding : op.bindings) {
    if (binding.source->sort() == Sort::pack) {
      for_each_binding(as<PackSource>(binding.source).call, append);
    } else if (binding.argument >= kind.operands) {
      append(binding);
    }
  }
  const bool races_by_design = kind.target == Touch::awaited && purpose == Purpose::hazards;
  if (kind.operands > 0 && kind.target != Touch::untouched && !races_by_design) {
    append_operand(op, target_site, blank, uses);
  }
  if (kind.operands > 1) append_operand(op, source_site, blank, uses);
  if (op.subject && op.subject->sort() != Sort::other) {
    Use& use = uses.emplace_back(blank);
    use.symbol = op.subject.get();
    use.end = kind.conditional ? 1 : UINTPTR_MAX;
    use.writes = !kind.conditional;
  }
}

bool has_unknown_accesses(const Op& op) {
  const bool declared = std::ranges::any_of(op.bindings, [](const Binding& binding) {
    return binding.argument == Binding::no_argument && binding.access != Access::none;
  });
  return !declared && info(op.kind).hides_accesses(op);
}

void append_unknown(const Graph& graph, NodeSet& nodes) {
  graph.for_each_node([&](std::uint32_t slot, const NodeRecord& record) {
    if (!record.op.enabled) return;
    if (has_unknown_accesses(record.op)) nodes.insert(node_at(graph, slot));
    for (const GraphPtr& body : record.bodies()) append_unknown(*body, nodes);
  });
}

}  // namespace

void append_uses(const Graph& graph, std::uint32_t slot, std::uint32_t position, Purpose purpose,
                 std::vector<Use>& uses) {
  const NodeRecord& record = graph[slot];
  if (!record.op.enabled && purpose == Purpose::hazards) return;
  append_own_uses(record.op, {.graph = &graph, .slot = slot, .position = position}, purpose, uses);
  for (const GraphPtr& body : record.bodies()) {
    body->for_each_node(
        [&](std::uint32_t inner, const NodeRecord&) { append_uses(*body, inner, position, purpose, uses); });
  }
}

std::string label_within(const Graph& top, const Graph& graph, std::uint32_t slot) {
  if (&graph == &top) return graph.label(slot);
  return text(graph.label(slot), " in ", label_within(top, *graph.parent(), graph.parent_slot()));
}

Node node_at(const Graph& graph, std::uint32_t slot) {
  return Internals::make<Node>(std::const_pointer_cast<Graph>(graph.shared_from_this()), graph.id_of(slot));
}

}  // namespace detail

NodeSet unknown_accesses(const GraphDef& graph) {
  NodeSet nodes;
  detail::append_unknown(*Internals::graph(graph), nodes);
  return nodes;
}

}  // namespace cudag
