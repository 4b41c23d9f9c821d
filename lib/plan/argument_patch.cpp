#include "plan/argument_patch.hpp"

#include <range/v3/range/conversion.hpp>
#include <range/v3/view/map.hpp>

namespace cudag::detail {

[[gnu::hot]] ArgumentPatch::Outcome ArgumentPatch::apply(Program& program, Instance& instance,
                                                         const Graph& graph) noexcept {
  changes_.clear();
  versions_.clear();
  try {
    send(program, instance, 0, graph);
  } catch (...) {
    return undo(program, instance);
  }
  for (const auto& [step, fields] : changes_) {
    auto& own = program.steps[step].op.fields;
    std::memcpy(own.data(), fields, own.size());
  }
  program.bodies[0].source.version = graph.version();
  for (const auto& [body, version] : versions_) program.bodies[body].source.version = version;
  changes_.swap(last_changes_);
  return Outcome::done;
}

[[gnu::hot]] void ArgumentPatch::send(const Program& program, Instance& instance, BodyIndex body,
                                      const Graph& graph) {
  const Source& source = program.bodies[body].source;
  const StepIndex first = program.bodies[body].first;
  graph.for_each_edited(source.version, [&](std::uint32_t slot, const NodeRecord& record) {
    const StepIndex index = first + source.position_of_slot[slot];
    const Step& step = program.steps[index];
    if (record.op.kind != NodeKind::kernel) {
      for (std::uint32_t i = 0; i < step.body_count; ++i) {
        versions_.emplace_back(step.first_body + i, record.bodies()[i]->version());
        send(program, instance, step.first_body + i, *record.bodies()[i]);
      }
    } else if (std::memcmp(step.op.fields.data(), record.op.fields.data(), step.op.fields.size()) != 0) {
      changes_.emplace_back(index, record.op.fields.data());
      if (step.lowered()) instance.set(index, resolve(record.op, program, scratch_), Extent::arguments);
    }
  });
}

ArgumentPatch::Outcome ArgumentPatch::undo(const Program& program, Instance& instance) noexcept {
  try {
    for (const auto& [step, fields] : changes_) {
      if (program.steps[step].lowered()) instance.set(step, program.work(step, scratch_), Extent::arguments);
    }
    return Outcome::undone;
  } catch (...) {
    return Outcome::damaged;
  }
}

std::vector<StepIndex> ArgumentPatch::last_changed() const {
  return ranges::views::keys(last_changes_) | ranges::to_vector;
}

}  // namespace cudag::detail
