#pragma once

#include "plan/program.hpp"

namespace cudag::detail {

/// Whether two ops differ at most in the values of their fields.
inline bool same_frame(const Op& a, const Op& b) noexcept {
  return a.subject == b.subject && a.fields.size() == b.fields.size() &&
         a.bindings.size() == b.bindings.size() &&
         std::equal(a.bindings.begin(), a.bindings.end(), b.bindings.begin());
}

inline bool same_fields(const Work& a, const Work& b) noexcept {
  return a.op->fields.size() == b.op->fields.size() &&
         std::memcmp(a.fields, b.fields, a.op->fields.size()) == 0;
}

/// Whether both call the same thing. Symbols are compared elsewhere, by slot.
bool same_subject(const Op& a, const Op& b);

/// Whether their settings, and their arguments that are objects, are equal.
bool same_objects(const Op& a, const Op& b);

/// Whether two kernel launches differ at most in their arguments.
bool same_launch(const Work& a, const Work& b);

/// Whether the work that `program` captured for its task `was` would serve for `now`.
bool same_task(const Program& program, const Op& was, const Op& now);

/// Why no per-node call can turn `was` into `now`, or null if one may.
const char* obstacle(const Work& was, const Work& now);

}  // namespace cudag::detail
