#include <algorithm>
#include <boost/container_hash/hash.hpp>

#include "graph/kind.hpp"
#include "graph/live_node.hpp"
#include "graph/lookup.hpp"
#include "graph/symbols.hpp"
#include "support/fail.hpp"

namespace cudag {

using detail::Binding;

namespace detail {
namespace {

[[noreturn, gnu::cold, gnu::noinline]] void refuse_foreign_edge(const Node& from, const Node& to) {
  fail(Errc::foreign_node, "cannot add edge ", LiveNode{from}.label(), " -> ", LiveNode{to}.label(),
       ": they are in different graphs. To order a body, join the node that holds it");
}

}  // namespace

void refuse_destroyed(const Node& node) {
  if (!Internals::graph(node)) fail(Errc::destroyed_node, "the handle names no node");
  fail(Errc::destroyed_node, "node #", Internals::id(node).slot, " has been destroyed");
}

void check_new_op(const Op& op, std::string_view name, std::uint32_t slot) {
  // Skip the check if a size comes from a `Param`, whose buffer may still change before the next update.
  const bool size_known = std::ranges::none_of(
      op.bindings, [](const Binding& binding) { return binding.form == Binding::Form::region; });
  if (!size_known) return;
  blaming([&] { return node_label(name, op, slot); }, [&] { check_fields({&op, op.fields.data()}); });
}

void LiveNode::refuse_kind(NodeKind kind) const {
  fail(Errc::bad_argument, label(), " is of kind ", to_string(op().kind), ", not ", to_string(kind));
}

void LiveNode::replace(Op op) const {
  check_new_op(op, record().name, slot);
  NodeRecord& edited = graph->edit(slot);
  ++edited.address_sets;
  std::swap(edited.op, op);
}

void LiveNode::replace_call(Op call) const {
  call.enabled = op().enabled;
  call.device = op().device;
  for (const Binding& binding : op().bindings) {
    if (binding.argument == Binding::no_argument) call.bindings.push_back(Binding{binding});
  }
  replace(std::move(call));
}

bool connect(const Node& from, const Node& to, EdgeKind kind) {
  const LiveNode first{from};
  const LiveNode second{to};
  if (first.graph != second.graph) refuse_foreign_edge(from, to);
  return first.graph->connect(first.slot, second.slot, kind);
}

}  // namespace detail

bool Node::valid() const noexcept { return graph_ && graph_->contains(id_); }

NodeKind Node::kind() const { return LiveNode{*this}.op().kind; }

GraphDef Node::graph() const {
  if (!graph_) detail::refuse_destroyed(*this);
  return Internals::make<GraphDef>(graph_);
}

std::string Node::name() const { return LiveNode{*this}.record().name; }

Node Node::named(std::string name) const {
  set_name(std::move(name));
  return *this;
}

void Node::set_name(std::string&& name) const {
  const LiveNode node{*this};
  rename(*node.graph, node.slot, std::move(name));
}

AdjacencySet Node::pred() const { return {*this, detail::Cursor::List::pred}; }
AdjacencySet Node::succ() const { return {*this, detail::Cursor::List::succ}; }

void Node::expect(NodeKind kind) const { LiveNode{*this}.expect(kind); }

void Node::destroy() const {
  // This handle may itself be owned by the node's callable.
  if (const GraphPtr graph = graph_; valid()) graph->destroy(id_.slot);
}

void Node::bypass() const {
  const LiveNode node{*this};
  GraphPtr { graph_ } -> bypass(node.slot);
}

void Node::set_enabled(bool enabled) const {
  const LiveNode node{*this};
  if (enabled == node.op().enabled) return;
  if (detail::info(node.op().kind).toggle == detail::Toggle::never) {
    fail(Errc::unsupported, node.label(),
         " is an allocation or free node, and cannot be disabled: destroy it instead");
  }
  node.edit().enabled = enabled;
}

bool Node::enabled() const { return LiveNode{*this}.op().enabled; }

void Node::set_device(std::optional<Device> device) const {
  const LiveNode node{*this};
  if (device && (device->ordinal() < 0 || device->ordinal() > INT16_MAX)) {
    fail(Errc::no_device, node.label(), ": there is no device ", device->ordinal());
  }
  node.edit().device = device ? static_cast<std::int16_t>(device->ordinal()) : Op::inherited_device;
}

std::optional<Device> Node::device() const {
  const int device = LiveNode{*this}.op().device;
  return device == Op::inherited_device ? std::nullopt : std::optional{Device{device}};
}

void Node::add_owner(std::shared_ptr<const void> owner) const {
  const LiveNode node{*this};
  node.edit().bindings.push_back({std::make_shared<detail::Owner>(std::move(owner))});
}

void Node::add_uses(const Op& buffers) const {
  auto& bindings = LiveNode{*this}.edit().bindings;
  const std::size_t size = bindings.size() + buffers.bindings.size();
  if (size > bindings.capacity()) bindings.reserve(std::max(size, 2 * bindings.size()));
  for (const Binding& use : buffers.bindings) {
    bindings.push_back(
        {use.source, use.offset, use.bytes, 0, Binding::no_argument, Binding::Form::owner, use.access});
  }
}

std::size_t Node::hash() const noexcept {
  std::size_t hash = 0;
  boost::hash_combine(hash, std::hash<const void*>{}(graph_.get()));
  boost::hash_combine(hash, std::uint64_t{id_.generation} << 32U | id_.slot);
  return hash;
}

}  // namespace cudag
