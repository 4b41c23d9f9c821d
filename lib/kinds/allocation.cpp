#include <bit>

#include "kinds/comparison.hpp"
#include "support/wording.hpp"

namespace cudag {
namespace detail {
namespace {

/// The symbol of an allocation that `graph` may free.
ResourcePtr freeable(const Graph& graph, const GraphSlice& slice) {
  const LiveNode allocation{slice.node};
  if (&allocation.graph->root() != &graph.root()) {
    fail(Errc::foreign_node, "cannot free ", allocation.label(), ": another graph allocates it");
  }
  return slice.symbol;
}

const char* alloc_obstacle(const Work& /*was*/, const Work& /*now*/) { return "its size changed"; }

void compare_alloc(FieldComparison& fields) {
  fields.spelled("size_bytes", [](const Work& work) { return allocation_bytes(*work.op); });
}

void compare_free(FieldComparison& fields) { fields.subject("buffer"); }

std::string alloc_caption(const Work& work) { return text("alloc ", bytes_text(allocation_bytes(*work.op))); }

}  // namespace

constinit const KindInfo alloc_kind{.name = "alloc",
                                    .toggle = Toggle::never,
                                    .check = always_valid,
                                    .obstacle = alloc_obstacle,
                                    .compare = compare_alloc,
                                    .hides_accesses = hides_nothing,
                                    .caption = alloc_caption};

constinit const KindInfo free_kind{.name = "free",
                                   .toggle = Toggle::never,
                                   .check = always_valid,
                                   .obstacle = no_obstacle,
                                   .compare = compare_free,
                                   .hides_accesses = hides_nothing,
                                   .caption = plain_caption};

}  // namespace detail

using detail::Allocation;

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
  return add<FreeNode>(detail::with_subject(NodeKind::free, detail::freeable(*graph_, slice)));
}

AllocNode FreeNode::allocation() const {
  const detail::WeakNode& node = detail::as<Allocation>(LiveNode{*this}.op().subject).node;
  return AllocNode{Internals::make<Node>(node.graph.lock(), node.id)};
}

void FreeNode::set_slice(const detail::GraphSlice& slice) const {
  const LiveNode node{*this};
  node.edit().subject = detail::freeable(*node.graph, slice);
}

}  // namespace cudag
