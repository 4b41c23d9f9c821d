#include "kinds/raw_words.hpp"

#include <algorithm>

#include "graph/numbers.hpp"
#include "graph/resolve.hpp"

namespace cudag::detail {
namespace {

/// Whether some aligned word of an argument lies in the range that addresses have.
bool may_hold_address(const Parameter& parameter, const std::byte* bytes) {
  constexpr std::uintptr_t lowest = std::uintptr_t{1} << 16U;
  constexpr std::uintptr_t highest = std::uintptr_t{1} << 57U;
  if (is_integer_type(parameter)) return false;
  if (parameter.category == Parameter::Category::pointer) return load<std::uintptr_t>(bytes) != 0;
  for (std::size_t at = 0; at + sizeof(std::uintptr_t) <= parameter.size; at += sizeof(std::uintptr_t)) {
    const auto word = load<std::uintptr_t>(bytes + at);
    if (word >= lowest && word < highest) return true;
  }
  return false;
}

}  // namespace

bool takes_stored_pointers(const Op& call) {
  const auto leads_to_pointers = [](const Parameter& parameter) {
    return parameter.elements == Elements::objects ||
           (parameter.elements == Elements::unknown && parameter.category == Parameter::Category::pointer);
  };
  const auto is_such_a_pack = [](const Binding& binding) {
    return binding.source->sort() == Resource::Sort::pack &&
           takes_stored_pointers(as<PackSource>(binding.source).call);
  };
  return std::ranges::any_of(as<Routine>(call.subject).parameters, leads_to_pointers) ||
         std::ranges::any_of(call.bindings, is_such_a_pack);
}

bool may_write_constants(const Op& kernel) {
  bool writes_foreign = false;
  for_each_binding(kernel, [&](const Binding& binding) {
    const Memory* memory = nullptr;
    if (binding.source->sort() == Resource::Sort::memory) memory = &as<Memory>(binding.source);
    if (binding.source->sort() == Resource::Sort::param)
      memory = as<ParamState>(binding.source).value()->slice.memory.get();
    writes_foreign =
        writes_foreign || (memory != nullptr && memory->borrowed && memory->type == Memory::Type::device &&
                           binding.access != Access::read);
  });
  return writes_foreign || takes_stored_pointers(kernel) || takes_untracked_memory(kernel);
}

bool takes_untracked_memory(const Op& call) {
  const auto& routine = as<Routine>(call.subject);
  Bytes untracked;
  untracked.resize(call.fields.size());
  std::ranges::copy(call.fields, untracked.begin());
  for (const Binding& binding : call.bindings) {
    if (binding.argument == Binding::no_argument) continue;
    std::byte* place = untracked.data() + binding.position;
    const Resource::Sort sort = binding.source->sort();
    if (sort == Resource::Sort::pack && takes_untracked_memory(as<PackSource>(binding.source).call))
      return true;
    if (binding.form == Binding::Form::fed) {
      const Parameter& type = routine.parameters[binding.argument];
      // An integer of a captured or loaded kernel may be a `CUdeviceptr`.
      const bool is_number = is_integer_type(type) || number_type(type) == NumberType::f64;
      if (type.size >= sizeof(std::uintptr_t) && !is_number) return true;
    }
    if (sort == Resource::Sort::memory) store<std::uintptr_t>(place, 0);
    if (sort == Resource::Sort::param && binding.form == Binding::Form::value && !is_reading(binding))
      resolve(binding, WithoutExec{}, place);
    // A task's argument may be any object, and the fields do not hold its bytes.
    if (binding.form == Binding::Form::object && call.kind != NodeKind::kernel) return true;
  }
  return std::ranges::any_of(routine.parameters, [&](const Parameter& parameter) {
    return may_hold_address(parameter, untracked.data() + routine.start + parameter.offset);
  });
}

}  // namespace cudag::detail
