#include "program/op_hash.hpp"

#include <string_view>

#include "kernels/launch_attributes.hpp"
#include "kinds/fields.hpp"

namespace cudag::detail {

std::uint64_t with_bytes(std::uint64_t hash, std::span<const std::byte> bytes) noexcept {
  return mixed(hash,
               std::hash<std::string_view>{}({reinterpret_cast<const char*>(bytes.data()), bytes.size()}));
}

std::uint64_t with_other_topology(std::uint64_t hash, const Work& work) noexcept {
  const Op& op = *work.op;
  hash = mixed(hash, static_cast<std::uint64_t>(op.kind));
  if (op.kind == NodeKind::fill)
    return mixed(mixed(hash, op.fields.size()), is_pitched(target_of(work)) ? 1 : 0);
  const bool fixed =
      op.kind == NodeKind::alloc ||
      (op.kind == NodeKind::copy && (is_pitched(target_of(work)) || is_pitched(source_of(work))));
  return fixed ? with_bytes(hash, {work.fields, op.fields.size()}) : hash;
}

std::uint64_t topology_hash(const Graph& graph) noexcept {
  std::uint64_t hash = 0;
  graph.for_each_node([&](std::uint32_t slot, const NodeRecord& record) {
    hash = with_topology(hash, {&record.op, record.op.fields.data()});
    if (const auto* others = record.op.kind == NodeKind::kernel ? NativeAttributes::of(record.op) : nullptr) {
      for (const auto& [id, value] : others->values)
        hash = with_bytes(mixed(hash, static_cast<std::uint64_t>(id)), std::as_bytes(std::span{value.pad}));
    }
    graph.topology().for_each_in(slot, [&](const EdgeRecord& edge) {
      hash = mixed(mixed(hash, edge.from), static_cast<std::uint64_t>(edge.kind));
    });
    for (const GraphPtr& body : record.bodies()) hash = mixed(hash, topology_hash(*body));
  });
  return hash;
}

}  // namespace cudag::detail
