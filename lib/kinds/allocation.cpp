#include <array>
#include <bit>

#include "driver/driver.hpp"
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

// CUDA 13's CU_MEM_ALLOCATION_TYPE_MANAGED.
constexpr int managed_allocation = 2;

/// Appends the pool properties and peers, unless they are the defaults. Lowering fills in the location.
void append_options(Op& op, const AllocOptions& options) {
  if (!options.managed && options.peers.empty()) return;
  op.fields.resize(op.fields.size() + sizeof(CUmemPoolProps));
  store(op.fields.end() - sizeof(CUmemPoolProps) + offsetof(CUmemPoolProps, allocType),
        options.managed ? managed_allocation : int{CU_MEM_ALLOCATION_TYPE_PINNED});
  // Write plain integers, since newer toolkits put the id in a union, which may have padding.
  using AccessWords = std::array<int, 3>;
  static_assert(sizeof(AccessWords) == sizeof(CUmemAccessDesc));
  for (const Device peer : options.peers)
    append_field(
        op, AccessWords{CU_MEM_LOCATION_TYPE_DEVICE, peer.ordinal(), CU_MEM_ACCESS_FLAGS_PROT_READWRITE});
}

const char* alloc_obstacle(const Work& was, const Work& now) {
  return allocation_bytes(*was.op) != allocation_bytes(*now.op) ? "its size changed" : "its options changed";
}

void compare_alloc(FieldComparison& fields) {
  fields.spelled("size_bytes", [](const Work& work) { return allocation_bytes(*work.op); });
  fields.note_unless(alloc_options(*fields.was.op) == alloc_options(*fields.now.op), "options");
}

void compare_free(FieldComparison& fields) { fields.subject("buffer"); }

std::string alloc_caption(const Work& work) {
  return text("alloc ", bytes_text(allocation_bytes(*work.op)),
              alloc_options(*work.op).managed ? ", managed" : "");
}

}  // namespace

// The fields hold the size. Unless the options are the defaults, a `CUmemPoolProps` follows, and then a
// `CUmemAccessDesc` for each peer.
AllocOptions alloc_options(const Op& op) {
  AllocOptions options;
  if (op.fields.size() == sizeof(std::size_t)) return options;
  const std::byte* at = op.fields.data() + sizeof(std::size_t);
  options.managed = load<int>(at + offsetof(CUmemPoolProps, allocType)) == managed_allocation;
  for (at += sizeof(CUmemPoolProps); at < op.fields.end(); at += sizeof(CUmemAccessDesc)) {
    const CUmemLocation peer = load<CUmemAccessDesc>(at).location;
    if (peer.type == CU_MEM_LOCATION_TYPE_DEVICE) options.peers.emplace_back(peer.id);
  }
  return options;
}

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

AllocNode GraphDef::add_alloc(std::size_t bytes, const AllocOptions& options) const {
  const auto allocation = std::make_shared<Allocation>();
  Op op{NodeKind::alloc};
  op.subject = allocation;
  detail::append_field(op, bytes);
  detail::append_options(op, options);
  auto node = add<AllocNode>(std::move(op));
  allocation->node = {graph_, Internals::id(node)};
  return node;
}

std::size_t AllocNode::size_bytes() const { return detail::allocation_bytes(LiveNode{*this}.op()); }

AllocOptions AllocNode::options() const { return detail::alloc_options(LiveNode{*this}.op()); }

const std::byte* AllocNode::captured_address() const {
  return std::bit_cast<const std::byte*>(
      detail::as<Allocation>(LiveNode{*this}.op().subject).captured_address);
}

void AllocNode::set_size_bytes(std::size_t bytes) const {
  const std::size_t checked = detail::byte_count(bytes, 1);
  detail::store(LiveNode{*this}.edit().fields.data(), checked);
}

detail::GraphSlice AllocNode::whole() const {
  const detail::ResourcePtr& symbol = LiveNode{*this}.op().subject;
  detail::as<Allocation>(symbol).taken_up = true;
  return {*this, symbol, 0, size_bytes()};
}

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
