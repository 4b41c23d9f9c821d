#include "order/uses.hpp"

#include <algorithm>
#include <cudag/graph_def.hpp>
#include <cudag/unknown_accesses.hpp>

#include "graph/kind.hpp"
#include "graph/numbers.hpp"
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

/// Returns `use` with the byte range of `binding`. The range is empty if `binding` refers to no memory.
[[gnu::always_inline]] inline Use located(Use use, const Binding& binding) {
  std::size_t bytes = binding.bytes;
  use.access = binding.access;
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
      use.access = Access::write;
      use.end = 1;
      return use;
    case Sort::pack:
    case Sort::pass:
    case Sort::other:
      return use;
  }
  use.end = use.begin + (binding.access == Access::none ? 0 : bytes);
  return use;
}

/// Decides which bytes a view covers. Ordering must hold wherever a slice may move to, while hazards are
/// checked for the current values of the `Param`s.
struct ViewContext {
  Purpose purpose;
  std::span<const Parity> passes;

  [[nodiscard]] Bounds bounds() const noexcept {
    return purpose == Purpose::hazards ? Bounds::present : Bounds::any;
  }
};

void append_binding(const Binding& binding, const Use& blank, const ViewContext& from,
                    std::vector<Use>& uses) {
  if (binding.source->sort() != Sort::pack) {
    if (const Use use = located(blank, binding); use.begin < use.end) uses.push_back(use);
  } else if (view_of(binding) != nullptr) {
    for (const Binding& part : parts_of(binding, from.bounds(), from.passes))
      append_binding(part, blank, from, uses);
  } else {
    for (const Binding& inner : as<PackSource>(binding.source).call.bindings)
      append_binding(inner, blank, from, uses);
  }
}

void append_rows(const Region& region, Use use, std::vector<Use>& uses) {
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

void append_operand(const Op& op, Site site, Use use, const ViewContext& from, std::vector<Use>& uses) {
  Access access = info(op.kind).target == Touch::written ? site.access : Access::read;
  auto region = load<Region>(op.fields.data() + site.position);
  use.begin = number_of(region.data);
  for (const Binding& binding : op.bindings) {
    if (binding.argument != site.argument) continue;
    if (binding.form == Binding::Form::object) return;  // A CUDA array has no addresses.
    if (binding.form == Binding::Form::value) {
      resolve(binding, WithoutExec{}, reinterpret_cast<std::byte*>(&use.begin));
      continue;
    }
    if (binding.access == Access::concurrent) access = Access::concurrent;
    if (view_of(binding) != nullptr) {
      if (from.bounds() == Bounds::any) region.pitch = {};
      for (const Binding& part : parts_of(binding, from.bounds(), from.passes)) {
        Use covered = located(use, part);
        covered.access = access;
        region.bytes = covered.end - covered.begin;
        append_rows(region, covered, uses);
      }
      return;
    }
    if (binding.source->sort() == Sort::other) continue;
    use.begin = 0;
    use = located(use, binding);
    if (binding.form == Binding::Form::region) region.bytes = use.end - use.begin;
  }
  use.access = access;
  append_rows(region, use, uses);
}

void append_own_uses(const Op& op, const Use& blank, const ViewContext& from, std::vector<Use>& uses) {
  const KindInfo& kind = info(op.kind);
  for (const Binding& binding : op.bindings) {
    if (binding.argument >= kind.operands ||
        (binding.source->sort() == Sort::pack && binding.form != Binding::Form::region))
      append_binding(binding, blank, from, uses);
  }
  const bool races_by_design = kind.target == Touch::awaited && from.purpose == Purpose::hazards;
  if (kind.operands > 0 && kind.target != Touch::untouched && !races_by_design) {
    append_operand(op, target_site, blank, from, uses);
  }
  if (kind.operands > 1) append_operand(op, source_site, blank, from, uses);
  if (op.subject && op.subject->sort() != Sort::other && op.subject->sort() != Sort::pass) {
    Use& use = uses.emplace_back(blank);
    use.symbol = op.subject.get();
    use.end = kind.conditional ? 1 : UINTPTR_MAX;
    use.access = kind.conditional ? Access::read : Access::write;
  }
}

bool declares_accesses(const Op& op) noexcept {
  return std::ranges::any_of(op.bindings, [](const Binding& binding) {
    return binding.argument == Binding::no_argument && binding.access != Access::none;
  });
}

/// Whether a `Param` gives a kernel, function or pack an argument that can be set to an address.
bool takes_address_param(const Op& call) {
  return std::ranges::any_of(call.bindings, [&](const Binding& binding) {
    if (binding.argument == Binding::no_argument || view_of(binding) != nullptr) return false;
    if (binding.source->sort() == Sort::pack) return takes_address_param(as<PackSource>(binding.source).call);
    if (binding.source->sort() != Sort::param || binding.form != Binding::Form::value || is_reading(binding))
      return false;
    const Parameter& type = as<Routine>(call.subject).parameters[binding.argument];
    return type.size >= sizeof(std::uintptr_t) && number_type(type) == NumberType::other;
  });
}

bool can_have_unknown_accesses(const Op& op) {
  const bool is_call = op.kind == NodeKind::kernel || op.kind == NodeKind::host || op.kind == NodeKind::task;
  return has_unknown_accesses(op) || (is_call && !declares_accesses(op) && takes_address_param(op));
}

bool has_concurrent_access(const Op& op) {
  const auto is_concurrent = [](const Binding& binding) { return binding.access == Access::concurrent; };
  // The access of a view is on its own binding, and that of another pack's buffer is inside the pack.
  return std::ranges::any_of(op.bindings, [&](const Binding& binding) {
    return is_concurrent(binding) || (binding.source->sort() == Sort::pack && view_of(binding) == nullptr &&
                                      has_concurrent_access(as<PackSource>(binding.source).call));
  });
}

template <class Test>
bool any_op_within(const NodeRecord& record, const Test& test) {
  bool found = test(record.op);
  for (const GraphPtr& body : record.bodies()) {
    body->for_each_node(
        [&](std::uint32_t, const NodeRecord& inner) { found = found || any_op_within(inner, test); });
  }
  return found;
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
                 std::vector<Use>& uses, std::span<const Parity> passes) {
  const NodeRecord& record = graph[slot];
  if (!record.op.enabled && purpose == Purpose::hazards) return;
  append_own_uses(record.op, {.graph = &graph, .slot = slot, .position = position}, {purpose, passes}, uses);
  for (const GraphPtr& body : record.bodies()) {
    body->for_each_node([&](std::uint32_t inner, const NodeRecord&) {
      append_uses(*body, inner, position, purpose, uses, passes);
    });
  }
}

bool may_overwrite_count(const Op& kernel) {
  if (has_unknown_accesses(kernel)) return true;
  const ViewContext now{Purpose::hazards, {}};
  std::vector<Use> counts;
  std::vector<Use> all;
  for (const Binding& binding : kernel.bindings)
    append_binding(binding, {}, now, binding.argument == 0 ? counts : all);
  return std::ranges::any_of(counts, [&](const Use& count) {
    return (count.memory != nullptr && count.memory->named) || std::ranges::any_of(all, [&](const Use& use) {
             return use.access != Access::read && use.symbol == count.symbol && use.begin < count.end &&
                    count.begin < use.end;
           });
  });
}

bool has_unknown_accesses(const Op& op) { return !declares_accesses(op) && info(op.kind).hides_accesses(op); }

bool may_hide_accesses(const NodeRecord& record) { return any_op_within(record, can_have_unknown_accesses); }

bool may_meet_others(const NodeRecord& record) {
  return any_op_within(
      record, [](const Op& op) { return has_concurrent_access(op) || can_have_unknown_accesses(op); });
}

const CaptureOwner* capture_of(const Op& op) noexcept {
  for (const Binding& binding : op.bindings) {
    if (binding.argument != Binding::no_argument || binding.source->sort() != Sort::other) continue;
    if (const auto* owner = dynamic_cast<const CaptureOwner*>(binding.source.get())) return owner;
  }
  return nullptr;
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
