#include "plan/argument_patch.hpp"

namespace cudag::detail {

[[gnu::hot]] ArgumentPatch::Outcome ArgumentPatch::apply(Program& program, Instance& instance,
                                                         const Graph& graph) noexcept {
  steps_.clear();
  versions_.clear();
  used_ = 0;
  try {
    apply(program, instance, 0, graph);
  } catch (...) {
    return undo(program, instance);
  }
  program.bodies[0].source.version = graph.version();
  for (const auto& [body, version] : versions_) program.bodies[body].source.version = version;
  steps_.swap(last_steps_);
  return Outcome::done;
}

[[gnu::hot]] void ArgumentPatch::apply(Program& program, Instance& instance, BodyIndex body,
                                       const Graph& graph) {
  const Source& source = program.bodies[body].source;
  const StepIndex first = program.bodies[body].first;
  graph.for_each_edited(source.version, [&](std::uint32_t slot, const NodeRecord& record) {
    const StepIndex index = first + source.position_of_slot[slot];
    Step& step = program.steps[index];
    for (std::uint32_t i = 0; i < step.body_count; ++i) {
      versions_.emplace_back(step.first_body + i, record.bodies()[i]->version());
      apply(program, instance, step.first_body + i, *record.bodies()[i]);
    }
    const std::size_t bytes = step.op.fields.size();
    std::byte* fields = step.op.fields.data();
    if (bytes == 0 || std::memcmp(fields, record.op.fields.data(), bytes) == 0) return;

    if (used_ + bytes > old_fields_.size()) old_fields_.resize(2 * (used_ + bytes));
    steps_.push_back(index);
    std::memcpy(&old_fields_[std::exchange(used_, used_ + bytes)], fields, bytes);
    std::memcpy(fields, record.op.fields.data(), bytes);
    if (step.lowered) instance.set(index, program.work(index, scratch_), Extent::arguments);
  });
}

ArgumentPatch::Outcome ArgumentPatch::undo(Program& program, Instance& instance) noexcept {
  Outcome outcome = Outcome::undone;
  const std::byte* old = old_fields_.data();
  for (const StepIndex index : steps_) {
    Step& step = program.steps[index];
    std::memcpy(step.op.fields.data(), old, step.op.fields.size());
    old += step.op.fields.size();
    try {
      if (step.lowered) instance.set(index, program.work(index, scratch_), Extent::arguments);
    } catch (...) {
      outcome = Outcome::damaged;
    }
  }
  return outcome;
}

}  // namespace cudag::detail
