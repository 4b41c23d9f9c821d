#include "backends/cuda/cuda_facts.hpp"

#include "backends/cuda/feeder.hpp"
#include "backends/cuda/transfer_kernel.hpp"
#include "kernels/builtins.hpp"
#include "kernels/launch_attributes.hpp"
#include "kinds/raw_words.hpp"

namespace cudag::detail {

bool waits_for_predecessor(const Work& kernel, int device) {
  const auto& function = as<Function>(kernel.op->subject);
  return (function.is_for_each() || config_of(kernel).programmatic) && function.on(device).can_wait;
}

bool has_local_graph_buffers(const Op& op, const Program& program, int device) {
  bool local = true;
  for_each_source(op, Resource::Sort::allocation, [&](const ResourcePtr& symbol) {
    const auto slot = program.symbols.index.find(symbol.get());
    // A symbol that a patch brings in takes over the allocation of the one that it matches.
    if (slot == program.symbols.index.end()) {
      local = local && device_count() == 1;
      return;
    }
    const ExecNode& maker = program.nodes[program.symbols.slots[slot->second].maker];
    const bool names_its_pool =
        as<Allocation>(symbol).captured_address != 0 && maker.op.fields.size() > sizeof(std::size_t);
    const CUmemLocation pool = names_its_pool
                                   ? load<CUmemPoolProps>(&maker.op.fields[sizeof(std::size_t)]).location
                                   : CUmemLocation{CU_MEM_LOCATION_TYPE_DEVICE, device_of(maker, device)};
    const bool is_managed = as<Allocation>(symbol).captured_address == 0 && alloc_options(maker.op).managed;
    local = local && !is_managed && pool.type == CU_MEM_LOCATION_TYPE_DEVICE && pool.id == device;
  });
  return local;
}

template <class Question>
auto CudaFacts::ask(ExecNodeIndex node, const Question& question) {
  return blaming([&] { return program_.label(node); },
                 [&] { return question(program_.work(node, scratch_)); });
}

KernelGain CudaFacts::gain_as_kernel(ExecNodeIndex node) {
  const ExecNode& own = program_.nodes[node];
  if (own.removed() || device_of(own, device_) != device_ ||
      !has_local_graph_buffers(own.op, program_, device_))
    return KernelGain::never;
  return ask(node, [this](const Work& work) {
    return has_node(work) ? detail::gain_as_kernel(transfer_operands(work, device_), device_)
                          : KernelGain::never;
  });
}

bool CudaFacts::transfer_kernels_can_wait() { return builtins_on(device_).can_wait; }

EarlyStart CudaFacts::early_start(ExecNodeIndex node) {
  const ExecNode& own = program_.nodes[node];
  if ((own.removed() && !own.spare) || own.device != Op::inherited_device ||
      NativeAttributes::of(own.op) != nullptr)
    return EarlyStart::never;
  return ask(node, [this](const Work& work) {
    const LaunchConfig config = config_of(work);
    if (config.cooperative || needs_feeder(work)) return EarlyStart::never;
    if (!waits_for_predecessor(work, device_)) return EarlyStart::as_predecessor;
    if (config.programmatic) return EarlyStart::after_any_kernel;
    return config.cluster.volume() == 1 ? EarlyStart::after_own_kernels : EarlyStart::never;
  });
}

bool CudaFacts::has_own_trigger(ExecNodeIndex node) {
  return as<Function>(program_.nodes[node].op.subject).is_for_each();
}

bool CudaFacts::may_fill_device(ExecNodeIndex node) {
  return !program_.nodes[node].removed() && ask(node, [this](const Work& work) {
    return std::cmp_greater_equal(config_of(work).grid.volume(), Device{device_}.multiprocessors());
  });
}

bool CudaFacts::crowds_device(ExecNodeIndex node) {
  return ask(node, [this](const Work& work) {
    prepare_launch(work, device_);
    return detail::crowds_device(work, device_);
  });
}

bool CudaFacts::may_read_constants(ExecNodeIndex node) {
  return as<Function>(program_.nodes[node].op.subject).on(device_).has_constants;
}

bool CudaFacts::may_write_constants(ExecNodeIndex node) {
  return detail::may_write_constants(program_.nodes[node].op);
}

}  // namespace cudag::detail
