#include "plan/argument_patch.hpp"

#include <algorithm>
#include <range/v3/range/conversion.hpp>
#include <range/v3/view/map.hpp>

namespace cudag::detail {

[[gnu::hot]] ArgumentPatch::Outcome ArgumentPatch::apply(Program& program, Instance& instance,
                                                         const Graph& graph) noexcept {
  changes_.clear();
  versions_.clear();
  std::unique_ptr<Displaced> displaced;
  const bool swapped = graph.buffers_swapped_since(program.bodies[0].source.version);
  try {
    if (swapped) {
      displaced = send_with_swaps(program, instance, graph);
    } else {
      send<Buffers::same>(program, instance, 0, graph);
    }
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
  if (swapped) commit_swaps(std::move(displaced));
  return Outcome::done;
}

template <ArgumentPatch::Buffers buffers>
[[gnu::hot]] void ArgumentPatch::send(Program& program, Instance& instance, BodyIndex body,
                                      const Graph& graph) {
  const Source& source = program.bodies[body].source;
  const StepIndex first = program.bodies[body].first;
  graph.for_each_edited(source.version, [&](std::uint32_t slot, const NodeRecord& record) {
    const StepIndex index = first + source.position_of_slot[slot];
    Step& step = program.steps[index];
    if (record.op.kind != NodeKind::kernel) {
      for (std::uint32_t i = 0; i < step.body_count; ++i) {
        versions_.emplace_back(step.first_body + i, record.bodies()[i]->version());
        send<buffers>(program, instance, step.first_body + i, *record.bodies()[i]);
      }
      return;
    }
    const bool swapped = buffers == Buffers::swapped && note_swaps(step, record.op);
    if (std::memcmp(step.op.fields.data(), record.op.fields.data(), step.op.fields.size()) != 0) {
      changes_.emplace_back(index, record.op.fields.data());
      if (step.lowered()) instance.set(index, resolve(record.op, program, scratch_), Extent::arguments);
    } else if (swapped && step.lowered()) {
      // Another buffer at the same address may be longer, or be written where the first was read.
      instance.refresh(index, resolve(record.op, program, scratch_));
    }
  });
}

[[gnu::hot]] bool ArgumentPatch::note_swaps(Step& step, const Op& op) {
  const std::size_t before = swaps_.size();
  Binding* own = step.op.bindings.data();
  for (const Binding& binding : op.bindings) {
    if (binding != *own) swaps_.emplace_back(own, &binding);
    ++own;
  }
  if (swaps_.size() == before) return false;
  backend_.check(op, step.device);
  return true;
}

[[gnu::hot]] std::unique_ptr<ArgumentPatch::Displaced> ArgumentPatch::send_with_swaps(Program& program,
                                                                                      Instance& instance,
                                                                                      const Graph& graph) {
  swaps_.clear();
  send<Buffers::swapped>(program, instance, 0, graph);
  // A slice that moves within its allocation displaces nothing.
  if (std::ranges::all_of(swaps_, [](const auto& swap) { return swap.first->source == swap.second->source; }))
    return nullptr;
  auto displaced = std::make_unique<Displaced>();
  displaced->buffers.reserve(swaps_.size());
  return displaced;
}

[[gnu::hot]] void ArgumentPatch::commit_swaps(std::unique_ptr<Displaced> displaced) noexcept {
  for (const auto& [own, wanted] : swaps_) {
    if (displaced) displaced->buffers.push_back(std::move(own->source));
    *own = *wanted;
  }
  if (displaced) backend_.retire(std::move(displaced));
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
