// The members of `Recording` that add calls other than kernels, whose operands may be in pageable memory.

#include "backends/cuda/operands.hpp"
#include "driver/stream_state.hpp"
#include "kinds/fields.hpp"
#include "memory/memory.hpp"
#include "memory/staging.hpp"
#include "record/recording.hpp"

namespace cudag::detail {
namespace {

bool is_buffer(const Op& op, Site operand) noexcept {
  return std::ranges::any_of(op.bindings, [&](const Binding& binding) {
    return binding.argument == operand.argument && binding.source->sort() != Resource::Sort::other;
  });
}

/// Whether no device knows the memory of an operand.
bool may_be_pageable(const Op& op, Site operand) {
  bool pageable = false;
  for (const Binding& binding : op.bindings) {
    if (binding.argument != operand.argument) continue;
    for_each_leaf(binding, [&](const Binding& leaf) {
      pageable = pageable || (leaf.source->sort() == Resource::Sort::memory &&
                              as<Memory>(leaf.source).type == Memory::Type::pageable);
    });
  }
  const auto region = load<Region>(&op.fields[operand.position]);
  return is_buffer(op, operand) ? pageable : region.bytes > 0 && allocation_id(region.data) == 0;
}

bool takes_pageable_memory(const Op& op) {
  const int operands = info(op.kind).operands;
  return (operands > 0 && may_be_pageable(op, target_site)) ||
         (operands > 1 && may_be_pageable(op, source_site));
}

}  // namespace

void Recording::add_call() {
  take_values(call_);
  check_new_op(call_);
  if (call_.kind == NodeKind::copy && !options_.pageable_sources) take_snapshot(call_);
  if (location_.is_host() || !takes_pageable_memory(call_)) return add(call_);
  if (is_direct() && !call_.symbolic()) return run_directly(call_, nullptr);
  const bool writes_pageable = may_be_pageable(call_, target_site);
  if (call_.kind != NodeKind::copy || !options_.optimize || !add_as_read_back(call_)) {
    prepare_for(call_);
    writer_.add_pageable(call_);
  }
  // A stream would have written the memory by now, and the program may read it.
  if (is_direct() || (adaptive_ && writes_pageable)) launch_so_far(0);
}

bool Recording::add_as_read_back(Op& copy) {
  if (kernels_may_launch_graphs() || copy.symbolic() || is_buffer(copy, target_site) ||
      may_be_pageable(copy, source_site))
    return false;
  const DeviceScope scope{device_};
  const DeviceOperand target = operand_on(device_, {&copy, copy.fields.data()}, target_site);
  if (target.kind != DeviceOperand::Kind::pageable || is_pitched(target.region)) return false;
  const std::optional<ReadBack> read_back = writer_.stage_read_back(target.region.data, target.region.bytes);
  if (!read_back) return false;
  erase_bindings(copy, [](const Binding& binding) { return binding.argument == target_site.argument; });
  store(&copy.fields[target_site.position], Region{read_back->staged, read_back->bytes, {}});
  prepare_for(copy);
  writer_.add_read_back(copy, *read_back);
  return true;
}

void Recording::take_snapshot(Op& copy) {
  const auto is_source = [](const Binding& binding) { return binding.argument == source_site.argument; };
  Bytes scratch;
  const Work work = resolve(copy, WithoutExec{}, scratch);
  const Region source = source_of(work);
  if (source.data == nullptr || source.bytes == 0) return;
  if (location_.is_host() ? is_buffer(copy, source_site) : !may_be_pageable(copy, source_site)) return;
  std::optional<ContextScope> scope;
  if (location_.is_device()) {
    scope.emplace(device_);
    // The host's address of a `__device__` variable looks like pageable memory too.
    if (operand_on(device_, work, source_site).kind != DeviceOperand::Kind::pageable) return;
  }
  const std::size_t bytes = extent(rows_of(source));
  const ByteRange read{address(source.data), address(source.data) + bytes};
  while (PendingStep* other = pending_writer_of(read, this)) {
    other->launch_early();
    wait_for(other->stream);
  }
  if (writer_.may_write(read)) launch_so_far(0);
  launcher_.wait_for_writers(read);
  const auto snapshot = snapshot_of(source.data, bytes, scope && options_.optimize);
  keep_alive_.hold(snapshot);
  erase_bindings(copy, is_source);
  store(&copy.fields[source_site.position], Region{snapshot.get(), source.bytes, source.pitch});
}

}  // namespace cudag::detail
