#pragma once

#include <cudag/detail/memory.hpp>
#include <cudag/detail/operand.hpp>

#include "graph/kind.hpp"
#include "graph/symbols.hpp"
#include "support/fail.hpp"

namespace cudag::detail {

/// A pointer-sized word in a node's fields that may be an address of memory that cudag does not keep alive.
/// Words that come from a condition, or from a buffer with an owner, do not count.
struct RawWord {
  enum class Form : unsigned char {
    pointer,  ///< The word is declared as a pointer.
    whole,    ///< The word is a whole argument that is not known to be a pointer.
    part,     ///< The word lies inside a larger argument.
  };

  /// How messages name the word's place in `op`.
  [[nodiscard]] std::string name(const Op& op) const {
    if (info(op.kind).operands > 0) return argument == 0 ? "its destination" : "its source";
    const std::uint32_t hidden = as<Routine>(op.subject).hidden;
    return argument < hidden ? "its functor" : text("argument ", argument - hidden);
  }

  std::uintptr_t value;
  std::uint32_t position;
  std::uint16_t argument;
  Form form;
};

/// Whether `op` is a kernel, a task, a host node or the call of a pack.
inline bool has_arguments(const Op& op) noexcept {
  return op.kind == NodeKind::kernel || op.kind == NodeKind::task || op.kind == NodeKind::host ||
         (op.kind == NodeKind::empty && op.subject);
}

/// Whether an argument of a kernel, task or pack may point at memory that no binding accounts for.
bool takes_untracked_memory(const Op& call);

/// Whether an argument of a kernel, or of a pack inside one, leads to elements that may hold pointers.
bool takes_stored_pointers(const Op& call);

/// Whether a kernel may write a `__constant__`, which is possible only through a pointer that cudag did not
/// allocate. A successor that starts early through programmatic dependent launch could then read the old
/// value, even after waiting for this kernel.
bool may_write_constants(const Op& kernel);

/// Calls `visit` with each raw word in the arguments of a kernel, or the operands of another node.
template <class Visit>
void for_each_raw_word(const Work& work, const Visit& visit) {
  const auto offer = [&](std::uint32_t position, std::size_t argument, RawWord::Form form) {
    const auto value = load<std::uintptr_t>(work.fields + position);
    if (value == 0) return;
    for (const Binding& binding : work.op->bindings) {
      if (binding.argument != argument) continue;
      if (binding.source->sort() == Resource::Sort::memory && as<Memory>(binding.source).unowned) continue;
      bool accounted =
          binding.source->sort() != Resource::Sort::other && binding.form != Binding::Form::value;
      if (binding.source->sort() == Resource::Sort::pack) {
        for_each_binding(as<PackSource>(binding.source).call, [&](const Binding& inner) {
          accounted = accounted ||
                      (inner.source->sort() != Resource::Sort::other && inner.form != Binding::Form::value);
        });
        if (accounted) return;
      }
      if (binding.position == position && (accounted || binding.source.get() == &stale_word())) return;
    }
    visit(RawWord{value, position, static_cast<std::uint16_t>(argument), form});
  };
  for (int operand = 0; operand < info(work.op->kind).operands; ++operand) {
    const Site site = operand == 0 ? target_site : source_site;
    if (load<Region>(work.fields + site.position).bytes > 0)
      offer(site.position, site.argument, RawWord::Form::pointer);
  }
  if (work.op->kind != NodeKind::kernel) return;
  const auto& routine = as<Routine>(work.op->subject);
  for (std::size_t i = 0; i < routine.parameters.size(); ++i) {
    const Parameter& parameter = routine.parameters[i];
    if (is_integer_type(parameter)) continue;
    RawWord::Form form =
        parameter.size == sizeof(std::uintptr_t) ? RawWord::Form::whole : RawWord::Form::part;
    if (parameter.category == Parameter::Category::pointer) form = RawWord::Form::pointer;
    for (std::uint32_t at = 0; at + sizeof(std::uintptr_t) <= parameter.size; at += sizeof(std::uintptr_t))
      offer(routine.start + parameter.offset + at, i, form);
  }
}

}  // namespace cudag::detail
