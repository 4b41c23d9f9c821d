#include "plan/strip.hpp"

#include "kernels/routine.hpp"

namespace cudag::detail {

std::unique_ptr<Leftovers> strip(Program& program) {
  auto leftovers = std::make_unique<Leftovers>();
  std::vector<std::shared_ptr<const void>>& owners = leftovers->others;
  std::vector<StepIndex> replaced;
  std::size_t bindings = 0;
  for (StepIndex index = 0; index < program.steps.size(); ++index) {
    const Op& op = program.steps[index].op;
    if (op.symbolic() || op.kind == NodeKind::host || op.kind == NodeKind::task ||
        setting_of(op) != nullptr) {
      replaced.push_back(index);
      leftovers->ops.push_back(stripped_op(program, index));
    } else {
      bindings += op.bindings.size();
    }
  }
  owners.reserve(bindings + program.bodies.size() + program.params.size());

  // Nothing below can throw.
  program.params.clear(owners);
  std::size_t next = 0;
  for (StepIndex index = 0; index < program.steps.size(); ++index) {
    Step& step = program.steps[index];
    if (next < replaced.size() && replaced[next] == index) {
      std::swap(step.op, leftovers->ops[next++]);
      continue;
    }
    for (Binding& binding : step.op.bindings) {
      if (owners.empty() || owners.back() != binding.source) owners.push_back(std::move(binding.source));
    }
    step.op.bindings.resize(0);
  }
  for (Body& body : program.bodies) owners.push_back(std::move(body.source.captured));
  program.stripped = true;
  return leftovers;
}

}  // namespace cudag::detail
