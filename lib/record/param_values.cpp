#include "record/param_values.hpp"

#include "graph/param_state.hpp"
#include "graph/resolve.hpp"
#include "graph/views.hpp"

namespace cudag::detail {
namespace {

bool follows_only_values(const Binding& binding) {
  bool only_values = binding.form == Binding::Form::value;
  for_each_leaf(binding, [&](const Binding& leaf) {
    only_values =
        only_values && leaf.source->sort() == Resource::Sort::param && leaf.form == Binding::Form::value;
  });
  return only_values;
}

/// Writes what the binding of a `Param` gives, and leaves it the owner of its buffer, or without a source.
bool take_value(Op& op, Binding& binding) {
  if (binding.source->sort() != Resource::Sort::param) return false;
  if (binding.symbolic()) resolve(binding, WithoutExec{}, op.fields.data() + binding.position);
  const Slice slice = as<ParamState>(binding.source).value()->slice;
  binding.source = slice.memory;
  binding.bytes = std::min(binding.bytes, slice.bytes - std::min(binding.offset, slice.bytes));
  binding.offset += slice.offset();
  binding.form = Binding::Form::owner;
  return true;
}

}  // namespace

void take_param_values(Op& op) {
  // Arithmetic leaves nothing to own, so its packs need not be copied.
  erase_bindings(op, [&](const Binding& binding) {
    if (!follows_only_values(binding)) return false;
    resolve(binding, WithoutExec{}, op.fields.data() + binding.position);
    return true;
  });
  edit_leaves(op, take_value);
}

void take_param_values(Graph& graph) {
  edit_param_users(graph, [](Op& op) { take_param_values(op); });
}

ResourcePtr PrivateParams::of(const ResourcePtr& param) {
  if (entries_.size() > sweep_at_) {
    std::erase_if(entries_, [](const auto& entry) { return entry.second.original.expired(); });
    sweep_at_ = 2 * entries_.size() + 1;
  }
  Entry& entry = entries_[param.get()];
  if (entry.original.expired()) entry = {param, {}};
  const ParamValue& value = *as<ParamState>(param).value();

  entry.copies.resize(std::max(entry.copies.size(), entry.latest + 2));
  if (std::exchange(entry.step, step_) != step_) {
    entry.latest = 0;
  } else if (ResourcePtr taken = entry.copies[entry.latest].lock()) {
    if (*as<ParamState>(taken).value() == value) return taken;
    ++entry.latest;
  }
  ResourcePtr copy = entry.copies[entry.latest].lock();
  if (copy) {
    as<ParamState>(copy).set(value);
  } else {
    entry.copies[entry.latest] = copy = std::make_shared<ParamState>(value);
  }
  return copy;
}

}  // namespace cudag::detail
