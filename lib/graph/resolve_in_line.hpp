#pragma once

#include "graph/resolve.hpp"
#include "support/internals.hpp"

namespace cudag::detail {

/// Copies bytes, without a call of `memcpy` for the usual sizes of a number and of a kernel's fields.
[[gnu::always_inline]] inline void copy_few(const std::byte* from, std::size_t size, std::byte* to) noexcept {
  const auto both_ends = [&](std::size_t part) {
    std::memcpy(to, from, part);
    std::memcpy(to + size - part, from + size - part, part);
  };
  if (size >= 32 && size <= 64) return both_ends(32);
  if (size >= 4 && size <= 8) return both_ends(4);
  std::memcpy(to, from, size);
}

/// Whether resolving `binding` only copies the bytes of a `Param`.
inline bool is_plain_value(const Binding& binding) noexcept {
  return binding.form == Binding::Form::value && binding.offset == 0 && binding.alignment() == 0 &&
         binding.source->sort() == Resource::Sort::param;
}

/// An inline `resolve_fields` for loops over many ops. If `Values` is final, a plain `Param` costs no call.
template <std::derived_from<Environment> Values>
[[gnu::always_inline]] inline void resolve_in_line(const Op& op, const Values& environment, Bytes& out) {
  if (out.size() != op.fields.size()) out.resize(op.fields.size());
  std::byte* fields = out.data();
  copy_few(op.fields.data(), op.fields.size(), fields);
  for (const Binding& binding : op.bindings) {
    if (!binding.symbolic()) continue;
    if (is_plain_value(binding)) {
      const ParamValue& value = environment.value_of(as<ParamState>(binding.source));
      copy_few(value.bytes.data(), value.bytes.size(), fields + binding.position);
    } else {
      resolve(binding, environment, fields + binding.position);
    }
  }
}

}  // namespace cudag::detail
