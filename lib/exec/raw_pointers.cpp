#include "exec/raw_pointers.hpp"

#include <map>

#include "driver/context.hpp"
#include "memory/memory.hpp"

namespace cudag::detail {
namespace {

/// Whether neither the host nor a device has memory at `at`, nor just before it, as an end pointer has.
bool leads_nowhere(std::uintptr_t at) {
  constexpr std::uintptr_t first_mapped = std::uintptr_t{1} << 32U;
  constexpr std::uintptr_t past_mapped = std::uintptr_t{1} << 57U;
  return at >= first_mapped && at < past_mapped && allocation_id(pointer(at)) == 0 &&
         allocation_id(pointer(at - 1)) == 0 && !is_host_memory(pointer(at)) &&
         !is_host_memory(pointer(at - 1));
}

/// Counts what may have given `argument` of an exec node a pointer, or any argument of a task around it.
std::uint64_t sets_of(const Program& program, ExecNodeIndex index, std::optional<std::uint16_t> argument) {
  const ExecNode& exec_node = program.nodes[index];
  const Body& body = program.bodies[exec_node.body];
  std::uint64_t sets = body.owner == none ? 0 : sets_of(program, body.owner, std::nullopt);
  const GraphPtr graph = body.source.graph.lock();
  if (!graph || (!argument && exec_node.op.kind != NodeKind::task)) return sets;
  const auto count = [&](const Binding& leaf) {
    if (leaf.source->sort() == Resource::Sort::param) sets += as<ParamState>(leaf.source).sets();
  };
  for (const Binding& binding : exec_node.op.bindings) {
    if (!argument || binding.argument == argument) for_each_leaf(binding, count);
  }
  return sets + (*graph)[body.source.ids[index - body.first].slot].address_sets;
}

}  // namespace

void RawPointers::note(const Program& program) {
  const DeviceScope scope{device_};
  std::map<decltype(Pointer::origin), unsigned long long> known;
  for (const Pointer& old : std::exchange(pointers_, {})) known.emplace(old.origin, old.allocation);
  Bytes scratch;
  for (ExecNodeIndex index = 0; index < program.nodes.size(); ++index) {
    const ExecNode& exec_node = program.nodes[index];
    const Body& body = program.bodies[exec_node.body];
    const GraphPtr graph = body.source.graph.lock();
    if (exec_node.removed() || !graph) continue;
    const NodeRecord& record = (*graph)[body.source.ids[index - body.first].slot];
    for_each_raw_word(program.work(index, scratch), [&](const RawWord& word) {
      const std::uint64_t sets = sets_of(program, index, word.argument);
      Pointer entry{index, word, {graph->id(), record.serial, sets, word.position, word.value}, 0};
      const auto found = known.find(entry.origin);
      entry.allocation =
          found != known.end() && found->second != 0 ? found->second : allocation_id(pointer(word.value));
      if (entry.allocation != 0 || word.form == RawWord::Form::pointer) pointers_.push_back(entry);
    });
  }
}

void RawPointers::check(const Program& program) const {
  if (pointers_.empty()) return;
  const DeviceScope scope{device_};
  for (const auto& [index, word, origin, allocation] : pointers_) {
    if (!program.nodes[index].active()) continue;
    const unsigned long long now = allocation_id(pointer(word.value));
    if (allocation != 0 ? now == allocation : !leads_nowhere(word.value)) continue;
    fail(Errc::bad_argument, program.label(index), ": ", word.name(program.nodes[index].op),
         " is a raw pointer to memory that ", allocation == 0 ? "is not allocated" : "has been freed",
         now != 0 ? " and given out again" : "",
         ". Set it anew, or pass a Buffer, which the node keeps alive");
  }
}

}  // namespace cudag::detail
