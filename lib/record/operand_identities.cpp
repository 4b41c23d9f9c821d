#include "record/operand_identities.hpp"

#include "kinds/fields.hpp"
#include "memory/memory.hpp"

namespace cudag::detail {

void OperandIdentities::list(std::span<const Program* const> programs) {
  std::vector<Operand> operands;
  for (std::size_t i = 0; i < programs.size(); ++i) {
    const Program& program = *programs[i];
    for (ExecNodeIndex index = 0; index < program.nodes.size(); ++index) {
      const int count = info(program.nodes[index].op.kind).operands;
      if (count > 0) operands.push_back({i, index, target_site.position});
      if (count > 1) operands.push_back({i, index, source_site.position});
    }
  }
  std::ranges::sort(operands_, std::less{}, &Operand::data);
  earlier_ = std::exchange(operands_, std::move(operands));
}

bool OperandIdentities::any_replaced(std::span<const Program* const> programs) {
  bool replaced = false;
  pageable_ = false;
  Bytes scratch;
  for (Operand& operand : operands_) {
    const Program& program = *programs[operand.program];
    const ExecNode& exec_node = program.nodes[operand.index];
    bool in_graph_memory = false;
    for_each_source(exec_node.op, Resource::Sort::allocation,
                    [&](const ResourcePtr&) { in_graph_memory = true; });
    // Among plain fields, the place of a graph buffer is null.
    const std::byte* fields =
        in_graph_memory ? exec_node.op.fields.data() : program.work(operand.index, scratch).fields;
    const auto region = load<Region>(fields + operand.position);
    if (region.data == nullptr || !exec_node.active()) continue;
    const std::size_t allocation = allocation_id(region.data);
    replaced = replaced || (region.data == operand.data && allocation != operand.allocation);
    for (const Operand& earlier :
         std::ranges::equal_range(earlier_, region.data, std::less{}, &Operand::data))
      replaced = replaced || allocation != earlier.allocation;
    pageable_ = pageable_ || allocation == 0;
    operand.data = region.data;
    operand.allocation = allocation;
  }
  earlier_.clear();
  return replaced;
}

}  // namespace cudag::detail
