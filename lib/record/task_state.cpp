#include "record/task_state.hpp"

#include "graph/resolve.hpp"
#include "graph/symbols.hpp"
#include "memory/memory.hpp"
#include "order/footprint.hpp"

namespace cudag::detail {

bool may_hide_state(const Op& task) {
  bool hides = false;
  for_each_source(task, Resource::Sort::memory, [&](const ResourcePtr& memory) {
    hides = hides || as<Memory>(memory).type != Memory::Type::device;
  });
  Bytes scratch;
  const Work work = resolve(task, WithoutExec{}, scratch);
  const auto& routine = as<Routine>(task.subject);
  // The heap of a program that is not position-independent lies too low to pass for an address elsewhere.
  constexpr std::uintptr_t lowest_mapped = std::uintptr_t{1} << 16U;
  for (const Parameter& parameter : routine.parameters) {
    for (std::uint32_t at = 0; !hides && at + sizeof(std::uintptr_t) <= parameter.size;
         at += sizeof(std::uintptr_t)) {
      const auto word = load<std::uintptr_t>(work.fields + routine.start + parameter.offset + at);
      if (is_integer_type(parameter) ? !may_be_address(word) : word < lowest_mapped) continue;
      const Memory::Type type = memory_type_of(pointer(word));
      hides = type == Memory::Type::pageable ? is_host_memory(pointer(word)) : type != Memory::Type::device;
    }
  }
  return hides;
}

}  // namespace cudag::detail
