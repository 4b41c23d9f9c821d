#pragma once

#include <string>
#include <vector>

#include "graph/kind.hpp"
#include "graph/live_node.hpp"
#include "graph/resolve.hpp"
#include "graph/symbols.hpp"
#include "kinds/fields.hpp"
#include "support/fail.hpp"

// How two ops of one kind differ: for a patch, and field by field for people.

namespace cudag::detail {

/// Whether they differ at most in the values of their fields.
inline bool same_frame(const Op& a, const Op& b) noexcept {
  return a.subject == b.subject && a.fields.size() == b.fields.size() &&
         a.bindings.size() == b.bindings.size() &&
         std::equal(a.bindings.begin(), a.bindings.end(), b.bindings.begin());
}

/// Whether both call the same thing. Symbols are compared elsewhere, by slot.
bool same_subject(const Op& a, const Op& b);

/// Whether a node of this kind may keep the argument `a` in place of `b`. A host node never keeps another
/// object, since its callable may see what `==` ignores. Either may be null.
bool same_object(NodeKind kind, const Resource* a, const Resource* b);

bool same_setting(const Op& a, const Op& b);

/// Whether `now` is known to do what `was` does, without resolving either.
inline bool identical(const Op& was, const Op& now) {
  // No back end points to a task's function, so an equal one need not take its place.
  const bool alike = same_frame(was, now) || (now.kind == NodeKind::task && same_subject(was, now) &&
                                              std::ranges::equal(was.bindings, now.bindings));
  return alike && !now.symbolic() &&
         std::memcmp(was.fields.data(), now.fields.data(), now.fields.size()) == 0;
}

enum class Delta : unsigned char { none, arguments, other };

/// `arguments` is for two launches of one kernel with one configuration.
Delta difference(const Work& was, const Work& now);

/// A count, or what a locator stands for.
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

  /// `spell` gives the field of a `Work`, in a form that can be printed.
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

/// `symbols` must give matching symbols equal values.
std::vector<FieldChange> changed_fields(const Op& before, const Op& after, const Environment& symbols);

}  // namespace cudag::detail
