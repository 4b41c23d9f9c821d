#include "patch/argument_patch.hpp"

#include <range/v3/range/conversion.hpp>
#include <range/v3/view/map.hpp>

namespace cudag::detail {

[[gnu::always_inline]] inline void ArgumentPatch::commit(Program& program, const Graph& graph) noexcept {
  for (const auto& [index, fields] : changes_) {
    auto& own = program.nodes[index].op.fields;
    std::memcpy(own.data(), fields, own.size());
  }
  program.bodies[0].source.version = graph.version();
  for (const auto& [body, version] : versions_) program.bodies[body].source.version = version;
  changes_.swap(last_changes_);
}

[[gnu::always_inline]] inline bool ArgumentPatch::note_swaps(ExecNode& exec_node, const Op& op) {
  bool any = false;
  Binding* own = exec_node.op.bindings.data();
  for (const Binding& binding : op.bindings) {
    if (binding != *own) {
      swaps_.emplace_back(own, &binding);
      any = true;
    }
    ++own;
  }
  if (any) backend_.check(op, exec_node.device);
  return any;
}

template <ArgumentPatch::Buffers buffers>
[[gnu::hot]] void ArgumentPatch::send(Program& program, Instance& instance, BodyIndex body,
                                      const Graph& graph) {
  const Source& source = program.bodies[body].source;
  const ExecNodeIndex first = program.bodies[body].first;
  graph.for_each_edited(source.version, [&](std::uint32_t slot, const NodeRecord& record) {
    const ExecNodeIndex index = first + source.position_of_slot[slot];
    ExecNode& exec_node = program.nodes[index];
    if (record.op.kind != NodeKind::kernel) {
      for (std::uint32_t i = 0; i < exec_node.body_count; ++i) {
        versions_.emplace_back(exec_node.first_body + i, record.bodies()[i]->version());
        send<buffers>(program, instance, exec_node.first_body + i, *record.bodies()[i]);
      }
      return;
    }
    const bool swapped = buffers == Buffers::swapped && note_swaps(exec_node, record.op);
    if (std::memcmp(exec_node.op.fields.data(), record.op.fields.data(), exec_node.op.fields.size()) != 0) {
      changes_.emplace_back(index, record.op.fields.data());
      if (exec_node.lowered()) instance.set(index, resolve(record.op, program, scratch_), Extent::arguments);
    } else if (swapped && exec_node.lowered()) {
      // Another buffer at the same address may be longer, or be written where the first was read.
      instance.refresh(index, resolve(record.op, program, scratch_));
    }
  });
}

[[gnu::hot]] ArgumentPatch::Outcome ArgumentPatch::apply(Program& program, Instance& instance,
                                                         const Graph& graph) noexcept {
  changes_.clear();
  versions_.clear();
  if (graph.buffers_swapped_since(program.bodies[0].source.version))
    return apply_with_swaps(program, instance, graph);
  try {
    send<Buffers::same>(program, instance, 0, graph);
  } catch (...) {
    return undo(program, instance);
  }
  commit(program, graph);
  return Outcome::done;
}

[[gnu::hot, gnu::noinline]] ArgumentPatch::Outcome ArgumentPatch::apply_with_swaps(
    Program& program, Instance& instance, const Graph& graph) noexcept {
  swaps_.clear();
  try {
    send<Buffers::swapped>(program, instance, 0, graph);
    if (!displaced_) displaced_ = std::make_unique<Displaced>();
    if (swaps_.size() > 1) displaced_->others.reserve(swaps_.size() - 1);
  } catch (...) {
    return undo(program, instance);
  }
  commit(program, graph);
  for (const auto& [own, wanted] : swaps_) {
    own->offset = wanted->offset;
    own->bytes = wanted->bytes;
    own->access = wanted->access;
    if (own->source == wanted->source) continue;  // A slice has moved within its allocation.
    ResourcePtr& place = displaced_->first ? displaced_->others.emplace_back() : displaced_->first;
    ResourcePtr source = wanted->source;
    own->source.swap(source);
    place.swap(source);
  }
  if (displaced_->first) backend_.retire(std::move(displaced_));
  return Outcome::done;
}

ArgumentPatch::Outcome ArgumentPatch::undo(const Program& program, Instance& instance) noexcept {
  try {
    for (const auto& [index, fields] : changes_) {
      if (program.nodes[index].lowered())
        instance.set(index, program.work(index, scratch_), Extent::arguments);
    }
    return Outcome::undone;
  } catch (...) {
    return Outcome::damaged;
  }
}

std::vector<ExecNodeIndex> ArgumentPatch::last_changed() const {
  return ranges::views::keys(last_changes_) | ranges::to_vector;
}

}  // namespace cudag::detail
