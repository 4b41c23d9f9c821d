#include "kinds/comparison.hpp"

#include <charconv>

#include "graph/used_conditions.hpp"
#include "kinds/feeds.hpp"

namespace cudag::detail {
namespace {

template <class T, class... Format>
std::string shortest(T value, Format... format) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value, format...).ptr};
}

/// Spells a number, and returns an empty string for any other type.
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

bool equivalent(const Resource* a, const Resource* b) {
  return a == b || (a != nullptr && b != nullptr && a->same_as(*b));
}

/// Whether a node of this kind may keep the argument `a` in place of `b`. A host node never keeps another
/// object, since its callable may see what `==` ignores. Either may be null.
bool same_object(NodeKind kind, const Resource* a, const Resource* b) {
  return kind == NodeKind::host ? a == b : equivalent(a, b);
}

/// Whether the ops' settings, and their arguments that are objects, are equal.
bool same_objects(const Op& a, const Op& b) {
  const auto equal_in_both = [&](const Binding& binding) {
    return binding.form != Binding::Form::object ||
           same_object(a.kind, object_at(a, binding.argument), object_at(b, binding.argument));
  };
  return std::ranges::all_of(a.bindings, equal_in_both) && std::ranges::all_of(b.bindings, equal_in_both);
}

/// The graph buffers and conditions that `op` takes.
std::vector<const Resource*> symbols_of(const Op& op) {
  std::vector<const Resource*> symbols;
  const auto note = [&](const ResourcePtr& symbol) { symbols.push_back(symbol.get()); };
  for_each_source(op, Resource::Sort::allocation, note);
  for_each_condition(op, note);
  return symbols;
}

std::vector<Binding> symbol_bindings(const Op& op) {
  std::vector<Binding> found;
  for_each_binding(op, [&](const Binding& binding) {
    const Resource::Sort sort = binding.source->sort();
    if (sort == Resource::Sort::allocation || sort == Resource::Sort::condition) found.push_back(binding);
  });
  return found;
}

/// Where an argument is read from, or 0.
std::uint64_t locator_of(const Work& work, std::size_t argument) {
  std::uint64_t locator = 0;
  if (work.op->kind != NodeKind::kernel) return locator;
  for_each_feed(
      work, [&](const FeedRecord& feed) { locator = feed.argument == argument ? feed.locator : locator; });
  return locator;
}

void compare_bytes(FieldComparison& fields, std::string field, const Parameter& type, std::size_t position) {
  const std::byte* was = fields.was.fields + position;
  const std::byte* now = fields.now.fields + position;
  if (std::memcmp(was, now, type.size) == 0) return;
  fields.changes.push_back({std::move(field), spelled_value(type, was), spelled_value(type, now)});
}

}  // namespace

bool same_subject(const Op& a, const Op& b) {
  // The subject of a node with operands is only their element type.
  if (a.subject == b.subject || info(a.kind).operands > 0) return true;
  if (a.subject && a.subject->sort() != Resource::Sort::other) return true;
  return equivalent(a.subject.get(), b.subject.get());
}

bool same_setting(const Op& a, const Op& b) { return equivalent(setting_of(a), setting_of(b)); }

Delta difference(const Work& was, const Work& now) {
  const Op& a = *was.op;
  const Op& b = *now.op;
  if (!same_subject(a, b) || a.fields.size() != b.fields.size()) return Delta::other;
  if (std::memcmp(was.fields, now.fields, a.fields.size()) == 0 && same_objects(a, b)) return Delta::none;
  const bool same_launch =
      a.kind == NodeKind::kernel && std::memcmp(was.fields, now.fields, launch_fields_bytes) == 0 &&
      same_setting(a, b) && reads_alike(was, now) &&
      (!as<KernelRoutine>(a.subject).is_for_each() || config_of(was).grid == config_of(now).grid);
  return same_launch ? Delta::arguments : Delta::other;
}

[[gnu::hot]] bool same_call(const Op& was, const Work& now) {
  const auto same_binding = [&](const Binding& a, const Binding& b) {
    return a == b || (a.form == Binding::Form::object && b.form == a.form && a.argument == b.argument &&
                      same_object(was.kind, a.source.get(), b.source.get()));
  };
  const Op& op = *now.op;
  if (&op == &was && now.fields == was.fields.data()) return true;
  return was.kind == op.kind && was.device == op.device && was.fields.size() == op.fields.size() &&
         std::memcmp(was.fields.data(), now.fields, op.fields.size()) == 0 &&
         equivalent(was.subject.get(), op.subject.get()) &&
         std::ranges::equal(was.bindings, op.bindings, same_binding);
}

bool same_values(const Op& was, const Environment& was_values, const Op& now) {
  Bytes before;
  Bytes after;
  return difference(resolve(was, DistinctBuffers{was, was_values}, before),
                    resolve(now, DistinctBuffers{now, WithoutExec{}}, after)) == Delta::none;
}

bool same_symbols(const Op& a, const Op& b) { return symbols_of(a) == symbols_of(b); }

bool same_task(const Op& was, const Environment& was_values, const Op& now) {
  return identical(was, now) || (same_subject(was, now) && symbol_bindings(was) == symbol_bindings(now) &&
                                 same_values(was, was_values, now));
}

std::string count_text(std::size_t count) { return count < locator_bit ? text(count) : "a count in memory"; }

void FieldComparison::count(std::size_t before, std::size_t after) {
  if (before != after) changes.push_back({"count", count_text(before), count_text(after)});
}

void FieldComparison::subject(const char* field) {
  const bool symbol = was.op->subject->sort() != Resource::Sort::other;
  note_unless(symbol ? symbols.value_of(*was.op->subject) == symbols.value_of(*now.op->subject)
                     : same_subject(*was.op, *now.op),
              field);
}

void FieldComparison::arguments() {
  const auto& routine = as<Routine>(was.op->subject);
  for (std::size_t i = 0; i < routine.parameters.size(); ++i) {
    std::string field = i + 1 == routine.hidden ? "functor" : i == 1 ? "width" : "height";
    if (i >= routine.hidden) field = text("argument ", i - routine.hidden);
    if (i == 0 && routine.hidden > 0) {
      count(load<std::size_t>(was.fields + routine.start), load<std::size_t>(now.fields + routine.start));
    } else if (equivalent(object_at(*was.op, i), object_at(*now.op, i)) &&
               locator_of(was, i) == locator_of(now, i)) {
      compare_bytes(*this, std::move(field), routine.parameters[i],
                    routine.start + routine.parameters[i].offset);
    } else {
      note_unless(false, std::move(field));
    }
  }
}

void FieldComparison::operand(const char* field, Site site) {
  const auto before = load<Region>(was.fields + site.position);
  const auto after = load<Region>(now.fields + site.position);
  const Pitch from = rows_of(before);
  const Pitch to = rows_of(after);
  if (volume(from) == volume(to)) return note_unless(before.data == after.data && from == to, field);
  changes.push_back({field, text(volume(from), " bytes"), text(volume(to), " bytes")});
}

void FieldComparison::value() {
  if (!was.op->subject || was.op->subject != now.op->subject)
    return note_unless(std::ranges::equal(value_of(was), value_of(now)), "value");
  compare_bytes(*this, "value", as<Routine>(was.op->subject).parameters[0], source_site.position);
}

std::vector<FieldChange> changed_fields(const Op& before, const Op& after, const Environment& symbols) {
  Bytes was;
  Bytes now;
  FieldComparison fields{symbols, resolve(before, symbols, was), resolve(after, symbols, now), {}};
  fields.spelled("enabled", [](const Work& work) { return work.op->enabled ? "true" : "false"; });
  fields.spelled("device", [](const Work& work) {
    return work.op->device == Op::inherited_device ? "inherited" : text(work.op->device);
  });
  info(before.kind).compare(fields);
  return std::move(fields.changes);
}

}  // namespace cudag::detail
