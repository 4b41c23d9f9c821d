#include "backends/cuda/allocation_nodes.hpp"

#include <cudag/managed_buffer.hpp>

#include "memory/memory.hpp"
#include "support/fail.hpp"

namespace cudag::detail {

AllocationNodes::AllocationNodes(Program& program, int device, NodeParams& params)
    : program_{program}, params_{params} {
  if (device_count() == 1) return;
  for (const ExecNode& exec_node : program.nodes) devices_.insert(device_of(exec_node, device));
}

void AllocationNodes::complete_peers(int device) {
  std::set<int> peers;
  for (const CUmemAccessDesc& asked : peers_) {
    check_device(asked.location.id);
    if (asked.location.id != device && !can_reach(asked.location.id, device))
      fail(Errc::unsupported, "its peer, device ", asked.location.id, ", cannot reach device ", device);
    peers.insert(asked.location.id);
  }
  for (const int peer : devices_) {
    if (peer != device && can_reach(peer, device)) peers.insert(peer);
  }
  peers.erase(device);
  peers_.clear();
  for (const int peer : peers)
    peers_.push_back({native_location(Device{peer}), CU_MEM_ACCESS_FLAGS_PROT_READWRITE});
}

CUgraphNodeParams& AllocationNodes::describe(const ExecNode& exec_node, int device) {
  SymbolTable::Slot& symbol = program_.symbols.slots[program_.symbols.slot_of(*exec_node.op.subject)];
  const std::size_t bytes = allocation_bytes(program_.nodes[symbol.maker].op);
  // The driver's allocation node silently gives plain device memory when asked for managed memory.
  if (bytes > 0 && exec_node.op.kind == NodeKind::alloc &&
      as<Allocation>(exec_node.op.subject).captured_address == 0 && alloc_options(exec_node.op).managed) {
    for (const Device peer : alloc_options(exec_node.op).peers) check_device(peer.ordinal());
    if (!symbol.kept.memory) symbol.kept = allocate_managed(Device{device}, bytes);
    symbol.value = address(symbol.kept.data);
  }
  if (bytes == 0 || symbol.kept.memory) return params_.blank(CU_GRAPH_NODE_TYPE_EMPTY);
  if (exec_node.op.kind == NodeKind::free) {
    CUgraphNodeParams& params = params_.blank(CU_GRAPH_NODE_TYPE_MEM_FREE);
    params.free.dptr = symbol.value;
    return params;
  }
  CUgraphNodeParams& params = params_.blank(CU_GRAPH_NODE_TYPE_MEM_ALLOC);
  params.alloc.poolProps.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  params.alloc.poolProps.location = native_location(Device{device});
  params.alloc.bytesize = bytes;
  peers_.clear();
  // If the allocation has options, its fields hold the size, the pool's properties and the access
  // descriptors.
  bool captured = false;
  if (const auto& fields = exec_node.op.fields; fields.size() > sizeof bytes) {
    const std::byte* at = fields.data() + sizeof bytes;
    std::memcpy(&params.alloc.poolProps, at, sizeof(CUmemPoolProps));
    captured = as<Allocation>(exec_node.op.subject).captured_address != 0;
    if (!captured) params.alloc.poolProps.location = native_location(Device{device});
    for (at += sizeof(CUmemPoolProps); at < fields.end(); at += sizeof(CUmemAccessDesc))
      peers_.push_back(load<CUmemAccessDesc>(at));
  }
  if (!captured) complete_peers(device);
  params.alloc.accessDescs = peers_.empty() ? nullptr : peers_.data();
  params.alloc.accessDescCount = peers_.size();
  return params;
}

}  // namespace cudag::detail
