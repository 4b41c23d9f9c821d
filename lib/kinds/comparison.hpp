#pragma once

#include <string>
#include <vector>

#include "graph/kind.hpp"
#include "graph/live_node.hpp"
#include "graph/resolve.hpp"
#include "graph/symbols.hpp"
#include "kinds/fields.hpp"
#include "support/fail.hpp"

// Every comparison of two ops. An op has a kind, a device, a subject, fields and bindings.
//
// | Predicate             | Subject        | Fields               | Bindings                | Kind, device |
// |-----------------------|----------------|----------------------|-------------------------|--------------|
// | same_frame            | the same       | only their size      | the same                | ignored      |
// | same_but_for_fields   | the same       | only their size      | the same                | compared     |
// | identical             | the same       | unresolved           | the same, none symbolic | ignored      |
// | same_call             | equal          | unresolved           | the same, objects equal | compared     |
// | only_arguments_differ | ignored        | launch and count     | must all be memory      | kernels only |
// | difference            | equal          | resolved by caller   | only objects            | ignored      |
// | same_values           | equal          | resolved             | only objects            | ignored      |
// | same_task             | equal          | resolved             | objects and symbols     | ignored      |
// | same_symbols          | if a condition | ignored              | only symbols            | ignored      |
// | changed_fields        | equal          | resolved, each named | only objects            | device only  |
//
// "The same" means one object, and "equal" also accepts `Resource::same_as`. A plain binding is one that is
// not symbolic. Where the kind is ignored, the caller must know that both ops have the same one. Only
// `changed_fields` looks at whether an op is enabled.

namespace cudag::detail {

/// Whether the ops have equal subjects. The element type of a copy or fill is ignored, and so is a subject
/// that is a symbol, which the caller compares by its slot.
bool same_subject(const Op& a, const Op& b);

/// Whether the ops have equal launch attributes or capture options.
bool same_setting(const Op& a, const Op& b);

/// Whether two ops of one kind differ at most in the values of their fields.
inline bool same_frame(const Op& a, const Op& b) noexcept {
  return a.subject == b.subject && a.fields.size() == b.fields.size() &&
         a.bindings.size() == b.bindings.size() &&
         std::equal(a.bindings.begin(), a.bindings.end(), b.bindings.begin());
}

/// Like `same_frame`, for ops whose kinds or devices may differ.
inline bool same_but_for_fields(const Op& a, const Op& b) noexcept {
  return a.kind == b.kind && a.device == b.device && same_frame(a, b);
}

/// Whether `now` is known to do what `was` does, without resolving either. False for a symbolic op.
inline bool identical(const Op& was, const Op& now) {
  // No back end points to a task's function, so an equal one need not take its place.
  const bool alike = same_frame(was, now) || (now.kind == NodeKind::task && same_subject(was, now) &&
                                              std::ranges::equal(was.bindings, now.bindings));
  return alike && !now.symbolic() &&
         std::memcmp(was.fields.data(), now.fields.data(), now.fields.size()) == 0;
}

/// Whether a recorder's call `now`, which is not resolved, is known to do what `was` does.
bool same_call(const Op& was, const Work& now);

inline bool takes_only_memory(const Op& op) noexcept {
  return std::ranges::all_of(
      op.bindings, [](const Binding& binding) { return binding.source->sort() == Resource::Sort::memory; });
}

/// Whether giving the kernel `was` the fields `now` needs no more from the driver than the new argument
/// bytes.
inline bool only_arguments_differ(const Op& was, const std::byte* now) noexcept {
  if (was.kind != NodeKind::kernel) return false;
  const bool same_count =
      !as<KernelRoutine>(was.subject).is_for_each() ||
      load<std::size_t>(&was.fields[launch_fields_bytes]) == load<std::size_t>(now + launch_fields_bytes);
  return std::memcmp(was.fields.data(), now, launch_fields_bytes) == 0 && same_count &&
         takes_only_memory(was);
}

/// Whether `was`, with the `Param` values of `was_values`, does what `now` does with their present values.
/// Graph buffers and conditions count only by the order in which each op takes them.
bool same_values(const Op& was, const Environment& was_values, const Op& now);

/// Whether the ops take the same graph buffers and conditions, in the same order.
bool same_symbols(const Op& a, const Op& b);

/// Whether the work that was captured for the task `was` would serve for `now`. `was_values` is as for
/// `same_values`.
bool same_task(const Op& was, const Environment& was_values, const Op& now);

enum class Delta : unsigned char { none, arguments, other };

/// Returns `Delta::arguments` for two launches of one kernel with one configuration.
Delta difference(const Work& was, const Work& now);

/// Spells a count, or says that it is read from memory.
std::string count_text(std::size_t count);

struct FieldChange {
  std::string field;
  std::string before;  ///< Both are empty where the values cannot be shown.
  std::string after;
};

/// Collects the changes that a kind's `compare` names.
class FieldComparison {
 public:
  void note_unless(bool same, std::string field) {
    if (!same) changes.push_back({std::move(field), {}, {}});
  }

  /// Compares one field as text. `spell` returns that field of a `Work`, in a form that can be printed.
  template <class F>
  void spelled(const char* field, const F& spell) {
    FieldChange change{field, text(spell(was)), text(spell(now))};
    if (change.before != change.after) changes.push_back(std::move(change));
  }

  void subject(const char* field);
  void arguments();
  void count(std::size_t before, std::size_t after);
  void operand(const char* field, Site site);
  void value();

  const Environment& symbols;
  Work was;
  Work now;
  std::vector<FieldChange> changes;
};

/// Lists the fields that differ, for people to read. `symbols` must give matching symbols equal values.
std::vector<FieldChange> changed_fields(const Op& before, const Op& after, const Environment& symbols);

}  // namespace cudag::detail
