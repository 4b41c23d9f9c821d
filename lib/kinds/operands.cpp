#include <algorithm>
#include <bit>

#include "graph/arguments.hpp"
#include "graph/resolve.hpp"
#include "graph/symbols.hpp"
#include "kinds/fields.hpp"
#include "support/demangle.hpp"
#include "support/fail.hpp"

namespace cudag {

using detail::Allocation;
using detail::Internals;
using detail::LiveNode;
using detail::Op;

namespace detail {
namespace {

/// A captured node has no element type. Only a fill's element size is known then.
Parameter element_of(const Op& op) {
  if (op.subject) return as<Routine>(op.subject).parameters[0];
  return {.size = static_cast<std::uint32_t>(value_of({&op, op.fields.data()}).size())};
}

void check_element(const LiveNode& node, const Parameter& given) {
  if (node.op().kind == NodeKind::prefetch || (node.op().kind == NodeKind::copy && !node.op().subject))
    return;
  const Parameter element = element_of(node.op());
  if (element.type != nullptr ? *element.type == *given.type : element.size == given.size) return;
  fail(Errc::bad_argument, "the elements of ", node.label(), " are ",
       element.type != nullptr ? type_name(*element.type) : text(element.size, " bytes each"), ", not ",
       type_name(*given.type));
}

/// The symbol of an allocation that `graph` may free.
ResourcePtr freeable(const Graph& graph, const GraphSlice& slice) {
  const LiveNode allocation{slice.node};
  const auto root = [](const Graph* inner) {
    while (inner->parent() != nullptr) inner = inner->parent();
    return inner;
  };
  if (root(allocation.graph) != root(&graph)) {
    fail(Errc::foreign_node, "cannot free ", allocation.label(), ": another graph allocates it");
  }
  return slice.symbol;
}

template <class T>
void append_field(Op& op, const T& value) {
  static_assert(std::has_unique_object_representations_v<T>);
  op.fields.resize(op.fields.size() + sizeof(T));
  store(op.fields.end() - sizeof(T), value);
}

}  // namespace

OperandInfo get_operand(const Node& node, Site site) {
  const Op& op = LiveNode{node}.op();
  Bytes scratch;
  auto region = load<Region>(resolve(op, WithoutExec{}, scratch).fields + site.position);
  for (const Binding& binding : op.bindings) {
    if (binding.argument == site.argument && binding.source->sort() == Resource::Sort::allocation)
      region.data = nullptr;
  }
  const Pitch rows = rows_of(region);
  OperandInfo operand{region.data, volume(rows), std::nullopt};
  if (is_pitched(region)) operand.shape = {rows.width, rows.height, rows.depth, rows.row, rows.slice};
  return operand;
}

void set_operand(const Node& node, Site site, const Op& operand, const Parameter& element) {
  const LiveNode live{node};
  check_element(live, element);
  Op op = live.op();
  rebind(op, site, {operand.bindings.data(), operand.bindings.size()});
  std::ranges::copy(operand.fields, op.fields.data() + site.position);
  live.replace(std::move(op));
}

void set_operands(const Node& node, Op&& op) { LiveNode{node}.replace_call(std::move(op)); }

void set_value(const Node& node, const Argument& value) {
  const LiveNode live{node};
  write_field(live, source_site, element_of(live.op()), value, "the value");
}

void get_value(const Node& node, const Parameter& type, std::byte* out) {
  const LiveNode live{node};
  read_field(live, source_site, element_of(live.op()), type, out, "the value");
}

}  // namespace detail

WaitValueNode GraphDef::add_wait(Op&& op, WaitUntil until) const {
  detail::append_field(op, until);
  return add<WaitValueNode>(std::move(op));
}

WaitUntil WaitValueNode::until() const {
  const Op& op = LiveNode{*this}.op();
  return detail::until_of({&op, op.fields.data()});
}

void WaitValueNode::set_until(WaitUntil until) const {
  detail::store(LiveNode{*this}.edit().fields.end() - sizeof until, until);
}

PrefetchNode GraphDef::add_prefetch(Op&& op, Location destination) const {
  detail::append_field(op, destination);
  return add<PrefetchNode>(std::move(op));
}

Location PrefetchNode::destination() const {
  const Op& op = LiveNode{*this}.op();
  return detail::destination_of({&op, op.fields.data()});
}

void PrefetchNode::set_destination(Location destination) const {
  detail::store(LiveNode{*this}.edit().fields.end() - sizeof destination, destination);
}

AllocNode GraphDef::add_alloc(std::size_t bytes) const {
  const auto allocation = std::make_shared<Allocation>();
  Op op{NodeKind::alloc};
  op.subject = allocation;
  detail::append_field(op, bytes);
  auto node = add<AllocNode>(std::move(op));
  allocation->node = {graph_, Internals::id(node)};
  return node;
}

std::size_t AllocNode::size_bytes() const { return detail::allocation_bytes(LiveNode{*this}.op()); }

const std::byte* AllocNode::captured_address() const {
  return std::bit_cast<const std::byte*>(
      detail::as<Allocation>(LiveNode{*this}.op().subject).captured_address);
}

void AllocNode::set_size_bytes(std::size_t bytes) const {
  const std::size_t checked = detail::byte_count(bytes, 1);
  detail::store(LiveNode{*this}.edit().fields.data(), checked);
}

detail::GraphSlice AllocNode::whole() const { return {*this, LiveNode{*this}.op().subject, 0, size_bytes()}; }

FreeNode GraphDef::add_free(const detail::GraphSlice& slice) const {
  Op op{NodeKind::free};
  op.subject = detail::freeable(*graph_, slice);
  return add<FreeNode>(std::move(op));
}

AllocNode FreeNode::allocation() const {
  const detail::WeakNode& node = detail::as<Allocation>(LiveNode{*this}.op().subject).node;
  return AllocNode{Internals::make_node(node.graph.lock(), node.id)};
}

void FreeNode::set_slice(const detail::GraphSlice& slice) const {
  const LiveNode node{*this};
  node.edit().subject = detail::freeable(*node.graph, slice);
}

}  // namespace cudag
