#include "program/release_resources.hpp"

#include "kernels/routine.hpp"
#include "memory/memory.hpp"

namespace cudag::detail {

void ReleasedResources::drop_ordered_in(cudaStream_t stream) noexcept {
  for (ResourcePtr& resource : resources) drop_if_ordered_in(resource, stream);
  for (Op& op : ops) {
    for (Binding& binding : op.bindings) {
      drop_if_ordered_in(binding.source, stream);
    }
  }
}

std::unique_ptr<ReleasedResources> release_resources(Program& program) {
  auto released = std::make_unique<ReleasedResources>();
  std::vector<ResourcePtr>& owners = released->resources;
  std::vector<ExecNodeIndex> replaced;
  std::size_t bindings = 0;
  for (ExecNodeIndex index = 0; index < program.nodes.size(); ++index) {
    const Op& op = program.nodes[index].op;
    if (op.symbolic() || op.kind == NodeKind::host || op.kind == NodeKind::task ||
        op.kind == NodeKind::child || setting_of(op) != nullptr) {
      replaced.push_back(index);
      released->ops.push_back(non_owning_op(program, index));
    } else {
      bindings += op.bindings.size();
    }
  }
  owners.reserve(bindings + program.params.size());
  released->others.reserve(program.bodies.size());

  // Nothing below can throw.
  program.params.clear(owners);
  std::size_t next = 0;
  for (ExecNodeIndex index = 0; index < program.nodes.size(); ++index) {
    ExecNode& exec_node = program.nodes[index];
    if (next < replaced.size() && replaced[next] == index) {
      std::swap(exec_node.op, released->ops[next++]);
      continue;
    }
    for (Binding& binding : exec_node.op.bindings) {
      if (owners.empty() || owners.back() != binding.source) owners.push_back(std::move(binding.source));
    }
    exec_node.op.bindings.resize(0);
  }
  for (Body& body : program.bodies) released->others.push_back(std::move(body.source.captured));
  program.resources_released = true;
  return released;
}

}  // namespace cudag::detail
