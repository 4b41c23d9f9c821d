#include "kinds/field_diff.hpp"

#include <algorithm>
#include <charconv>

#include "graph/kind.hpp"
#include "graph/symbols.hpp"
#include "kinds/fields.hpp"
#include "plan/compare.hpp"
#include "support/fail.hpp"
#include "support/wording.hpp"

namespace cudag::detail {
namespace {

template <class T, class... Format>
std::string shortest(T value, Format... format) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value, format...).ptr};
}

/// A number as text, and nothing for other types.
std::string spelled_value(const Parameter& type, const std::byte* bytes) {
  using enum Parameter::Category;
  if (type.type == nullptr || type.size > sizeof(std::uint64_t)) return {};
  if (*type.type == typeid(float)) return shortest(load<float>(bytes));
  if (*type.type == typeid(double)) return shortest(load<double>(bytes));
  std::uint64_t bits = 0;
  std::memcpy(&bits, bytes, type.size);
  if (*type.type == typeid(bool)) return bits != 0 ? "true" : "false";
  if (type.category == unsigned_integer) return text(bits);
  const unsigned unused = 64 - 8 * type.size;
  return type.category == signed_integer ? text(static_cast<std::int64_t>(bits << unused) >> unused) : "";
}

const Resource* object_at(const Op& op, std::size_t argument) noexcept {
  for (const Binding& binding : op.bindings) {
    if (binding.form == Binding::Form::object && binding.argument == argument) return binding.source.get();
  }
  return nullptr;
}

class FieldComparison {
 public:
  FieldComparison(const Op& before, const Op& after, const Environment& symbols)
      : symbols_{symbols},
        was_{resolve(before, symbols, was_bytes_)},
        now_{resolve(after, symbols, now_bytes_)} {}

  std::vector<FieldChange> run() && {
    const NodeKind kind = was_.op->kind;
    compare("enabled", [](const Work& work) { return work.op->enabled ? "true" : "false"; });
    compare("device", [](const Work& work) {
      return work.op->device == Op::inherited_device ? "inherited" : text(work.op->device);
    });
    if (kind == NodeKind::kernel) {
      compare_kernel();
    } else if (kind == NodeKind::task) {
      compare_task();
    } else if (info(kind).operands > 0) {
      compare_operands();
    } else if (kind == NodeKind::alloc) {
      compare("size_bytes", [](const Work& work) { return allocation_bytes(*work.op); });
    } else if (kind == NodeKind::free || info(kind).conditional) {
      note_unless(symbols_.value_of(*was_.op->subject) == symbols_.value_of(*now_.op->subject),
                  kind == NodeKind::free ? "buffer" : "condition");
    } else {
      note_unless(same_subject(*was_.op, *now_.op), kind == NodeKind::host ? "callable" : "event");
    }
    return std::move(changes_);
  }

 private:
  void note_unless(bool same, std::string field) {
    if (!same) changes_.push_back({std::move(field), {}, {}});
  }

  template <class F>
  void compare(const char* field, const F& spell) {
    FieldChange change{field, text(spell(was_)), text(spell(now_))};
    if (change.before != change.after) changes_.push_back(std::move(change));
  }

  void compare_value(std::string field, const Parameter& type, std::size_t position) {
    const std::byte* was = was_.fields + position;
    const std::byte* now = now_.fields + position;
    if (std::memcmp(was, now, type.size) == 0) return;
    changes_.push_back({std::move(field), spelled_value(type, was), spelled_value(type, now)});
  }

  [[nodiscard]] bool same_object(std::size_t argument) const {
    const Resource* was = object_at(*was_.op, argument);
    const Resource* now = object_at(*now_.op, argument);
    return was == now || (was != nullptr && now != nullptr && was->same_as(*now));
  }

  void compare_arguments() {
    const auto& routine = as<Routine>(was_.op->subject);
    for (std::size_t i = 0; i < routine.parameters.size(); ++i) {
      std::string field = i == 0 ? "count" : "functor";
      if (i >= routine.hidden) field = text("argument ", i - routine.hidden);
      if (same_object(i)) {
        compare_value(std::move(field), routine.parameters[i], routine.start + routine.parameters[i].offset);
      } else {
        note_unless(false, std::move(field));
      }
    }
  }

  void compare_kernel() {
    compare("grid", [](const Work& work) { return dim_text(config_of(work).grid); });
    compare("block", [](const Work& work) { return dim_text(config_of(work).block); });
    compare("shared_bytes", [](const Work& work) { return config_of(work).shared_bytes; });
    compare("cluster", [](const Work& work) { return dim_text(config_of(work).cluster); });
    compare("cooperative", [](const Work& work) { return config_of(work).cooperative ? "true" : "false"; });
    compare("priority", [](const Work& work) { return config_of(work).priority; });
    note_unless(same_object(Binding::no_argument), "launch attributes");
    if (same_subject(*was_.op, *now_.op)) return compare_arguments();
    changes_.push_back({"kernel", short_kernel_name(*was_.op), short_kernel_name(*now_.op)});
  }

  void compare_task() {
    note_unless(same_object(Binding::no_argument), "options");
    note_unless(std::memcmp(was_.fields, now_.fields, task_fields_bytes) == 0, "invalidation");
    note_unless(same_subject(*was_.op, *now_.op), "function");
    const Resource& was = *was_.op->subject;
    const Resource& now = *now_.op->subject;
    if (typeid(was) == typeid(now)) compare_arguments();
  }

  void compare_operand(const char* field, const Region& was, const Region& now) {
    const Pitch from = rows_of(was);
    const Pitch to = rows_of(now);
    if (volume(from) != volume(to)) {
      changes_.push_back({field, text(volume(from), " bytes"), text(volume(to), " bytes")});
    } else {
      note_unless(was.data == now.data && from == to, field);
    }
  }

  void compare_operands() {
    const NodeKind kind = was_.op->kind;
    const char* target = kind == NodeKind::copy || kind == NodeKind::fill ? "dst" : "word";
    compare_operand(kind == NodeKind::prefetch ? "range" : target, target_of(was_), target_of(now_));
    if (kind == NodeKind::copy) return compare_operand("src", source_of(was_), source_of(now_));
    if (kind == NodeKind::prefetch) {
      return compare("destination", [](const Work& work) { return to_string(destination_of(work)); });
    }
    if (kind == NodeKind::wait_value) note_unless(until_of(was_) == until_of(now_), "until");
    if (was_.op->subject && was_.op->subject == now_.op->subject) {
      compare_value("value", as<Routine>(was_.op->subject).parameters[0], source_site.position);
    } else {
      note_unless(std::ranges::equal(value_of(was_), value_of(now_)), "value");
    }
  }

  const Environment& symbols_;
  Bytes was_bytes_;
  Bytes now_bytes_;
  Work was_;
  Work now_;
  std::vector<FieldChange> changes_;
};

}  // namespace

std::vector<FieldChange> changed_fields(const Op& before, const Op& after, const Environment& symbols) {
  return FieldComparison{before, after, symbols}.run();
}

}  // namespace cudag::detail
