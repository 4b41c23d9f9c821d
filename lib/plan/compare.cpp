#include "plan/compare.hpp"

#include <algorithm>

#include "graph/kind.hpp"
#include "kinds/fields.hpp"

namespace cudag::detail {
namespace {

bool equivalent(const Resource* a, const Resource* b) {
  return a == b || (a != nullptr && b != nullptr && a->same_as(*b));
}

/// The values that a program has seen for its Params, and nothing for its other symbols.
class SeenParams final : public Environment {
 public:
  explicit SeenParams(const Program& program) noexcept : program_{program} {}
  [[nodiscard]] std::uint64_t value_of(const Resource& /*symbol*/) const override { return 0; }
  [[nodiscard]] const ParamValue& value_of(const ParamState& param) const override {
    return program_.value_of(param);
  }

 private:
  const Program& program_;
};

std::vector<Binding> symbol_bindings(const Op& op) {
  std::vector<Binding> found;
  for_each_binding(op, [&](const Binding& binding) {
    const Resource::Sort sort = binding.source->sort();
    if (sort == Resource::Sort::allocation || sort == Resource::Sort::condition) found.push_back(binding);
  });
  return found;
}

const char* kernel_obstacle(const Work& was, const Work& now) {
  const LaunchConfig before = config_of(was);
  const LaunchConfig after = config_of(now);
  // A whole update reports success for a new cluster size, and on some cards keeps the old one.
  if (before.cluster != after.cluster) return "its cluster size changed";
  if (before.cooperative != after.cooperative) return "its cooperative flag changed";
  if (before.priority != after.priority) return "its priority changed";
  if (!equivalent(setting_of(*was.op), setting_of(*now.op))) return "its launch attributes changed";
  return nullptr;
}

bool is_flat_copy(const Work& work) noexcept {
  return std::ranges::all_of(std::array{target_of(work), source_of(work)}, [](const Region& region) {
    return extent(rows_of(region)) == volume(rows_of(region));
  });
}

}  // namespace

bool same_subject(const Op& a, const Op& b) {
  // The subject of a node with operands is only their element type.
  if (a.subject == b.subject || info(a.kind).operands > 0) return true;
  if (a.subject && a.subject->sort() != Resource::Sort::other) return true;
  return equivalent(a.subject.get(), b.subject.get());
}

bool same_objects(const Op& a, const Op& b) {
  const auto is_object = [](const Binding& binding) { return binding.form == Binding::Form::object; };
  const Binding* x = std::ranges::find_if(a.bindings, is_object);
  const Binding* y = std::ranges::find_if(b.bindings, is_object);
  while (x != a.bindings.end() && y != b.bindings.end()) {
    if (x->argument != y->argument || !equivalent(x->source.get(), y->source.get())) return false;
    x = std::find_if(x + 1, a.bindings.end(), is_object);
    y = std::find_if(y + 1, b.bindings.end(), is_object);
  }
  return x == a.bindings.end() && y == b.bindings.end();
}

bool same_launch(const Work& a, const Work& b) {
  if (std::memcmp(a.fields, b.fields, launch_fields_bytes) != 0 || !same_subject(*a.op, *b.op)) return false;
  if (!equivalent(setting_of(*a.op), setting_of(*b.op))) return false;
  return !as<KernelRoutine>(a.op->subject).is_for_each() || config_of(a).grid == config_of(b).grid;
}

bool same_task(const Program& program, const Op& was, const Op& now) {
  if (same_frame(was, now) && !now.symbolic())
    return same_fields({&was, was.fields.data()}, {&now, now.fields.data()});
  if (!same_subject(was, now) || !same_objects(was, now) || symbol_bindings(was) != symbol_bindings(now))
    return false;
  Bytes before;
  Bytes after;
  return same_fields(resolve(was, SeenParams{program}, before), resolve(now, WithoutExec{}, after));
}

const char* obstacle(const Work& was, const Work& now) {
  switch (now.op->kind) {
    case NodeKind::kernel:
      return kernel_obstacle(was, now);
    case NodeKind::copy:
      return is_flat_copy(was) && is_flat_copy(now) ? nullptr
                                                    : "it is a pitched copy, which the driver cannot change";
    case NodeKind::alloc:
      return "its size changed";
    default:
      return nullptr;
  }
}

}  // namespace cudag::detail
