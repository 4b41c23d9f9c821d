#pragma once

#include <bit>
#include <typeinfo>

#include "graph/graph.hpp"
#include "kernels/routine.hpp"

// Hashes of ops and graphs. Equal hashes only select candidates, which are then compared.

namespace cudag::detail {

constexpr std::uint64_t mixed(std::uint64_t hash, std::uint64_t word) noexcept {
  constexpr std::uint64_t odd = 0x9e3779b97f4a7c15;
  return (std::rotl(hash, 23) ^ word) * odd + 1;
}

std::uint64_t with_bytes(std::uint64_t hash, std::span<const std::byte> bytes) noexcept;
std::uint64_t with_other_topology(std::uint64_t hash, const Work& work) noexcept;

/// Mixes in what no patch can change about an op, apart from its bodies and a kernel's rarer attributes.
inline std::uint64_t with_topology(std::uint64_t hash, const Work& work) noexcept {
  if (work.op->kind != NodeKind::kernel) return with_other_topology(hash, work);
  return mixed(hash, load<std::uint64_t>(work.fields + offsetof(LaunchFields, cluster)));
}

/// Hashes what no patch can change about a graph. Graphs with equal hashes can most likely share an exec.
std::uint64_t topology_hash(const Graph& graph) noexcept;

/// Hashes a task's arguments and the type of its function, so that equal functions at two addresses hash
/// alike.
inline std::uint64_t hash_of_task(const Work& task) noexcept {
  const Resource& function = *task.op->subject;
  return with_bytes(std::hash<const void*>{}(&typeid(function)), {task.fields, task.op->fields.size()});
}

}  // namespace cudag::detail
