#include "backends/cuda/cuda_instance.hpp"

#include "driver/reaper.hpp"
#include "graph/kind.hpp"
#include "kernels/builtins.hpp"
#include "kinds/launch_config.hpp"
#include "kinds/raw_words.hpp"
#include "support/fail.hpp"

namespace cudag::detail {
namespace {

[[noreturn, gnu::cold]] void refuse_call(CUresult result) {
  throw Refusal{text("the driver refused to change it in place, with ", describe(result))};
}

[[noreturn, gnu::cold]] void refuse_empty() {
  throw Refusal{"it had no work when the exec was instantiated"};
}

void check_accesses(const NativeNode& node, const Work& work) {
  if (node.reads_memory && node.feeder == nullptr && node.type == CU_GRAPH_NODE_TYPE_KERNEL &&
      needs_feeder(work))
    throw Refusal{"it may now write the memory that its count is read from"};
  if (node.near_constants && may_write_constants(*work.op))
    throw Refusal{"it may now write a __constant__ that a kernel which starts early reads"};
}

LowerOptions lower_options(int device, const ExecOptions& options) noexcept {
  return {
      .device = device,
      .implied = options.drop_implied_edges ? ImpliedEdges::drop : ImpliedEdges::keep,
      .programmatic_edges = options.programmatic_edges && !options.device_patching && !options.device_launch,
      .keep_disabled = true,
      .device_launch = options.device_launch,
      .uploaded = true};
}

}  // namespace

CudaInstance::CudaInstance(Program& program, int device, const ExecOptions& options, Backend& backend,
                           std::shared_ptr<FaultRoute> faults)
    : program_{program},
      backend_{backend},
      device_{device},
      serial_{unique_number()},
      params_{std::move(faults)},
      lowered_{lower(program, lower_options(device, options), params_)},
      checks_{program, device},
      unfreed_{UnfreedAllocations::of(program, device)},
      needs_uploads_{lowered_.has_feeders || options.device_launch} {
  // The upload of an exec that the device can launch may still be writing its nodes when the next kernel in
  // the stream starts. A patch kernel would then be refused, or overwritten.
  if (options.device_patching && !options.device_launch) patcher_.emplace(program, lowered_, backend, device);
  // Destroying an exec that has device-updatable nodes waits for the device.
  if (patcher_ || lowered_.has_feeders) keep_pace_with_releases();
  instantiate(options);
  if (unfreed_) unfreed_->keep(exec_);
  backend_.calls += lowered_.driver_calls + 1;

  for (StepIndex index = 0; index < program.steps.size(); ++index) {
    if (lowered_.nodes[index].ordinary) continue;
    const Step& step = program.steps[index];
    const NodeKind kind = step.op.kind;
    if (step.lowered() && (kind == NodeKind::record || kind == NodeKind::wait || kind == NodeKind::prefetch))
      attended_.push_back(index);
    if (step.active() || !step.lowered() || info(kind).toggle != Toggle::patch) continue;
    try {
      disable(index);
    } catch (const Refusal& refusal) {
      fail(Errc::driver, program.label(index), " cannot be disabled: ", refusal.reason);
    }
  }
}

void CudaInstance::instantiate(const ExecOptions& options) {
  bool priorities = options.node_priorities;
  Bytes scratch;
  for (StepIndex index = 0; index < program_.steps.size(); ++index) {
    if (lowered_.nodes[index].ordinary) continue;
    const Op& op = program_.steps[index].op;
    if (op.kind == NodeKind::kernel && !priorities) {
      const std::byte* fields =
          has_variable_config(op) ? program_.work(index, scratch).fields : op.fields.data();
      priorities = load<LaunchFields>(fields).priority != 0;
    }
    const CUgraphNodeType type = lowered_.nodes[index].type;
    if (options.device_launch && type > CU_GRAPH_NODE_TYPE_MEMSET && type != CU_GRAPH_NODE_TYPE_EMPTY) {
      fail(Errc::unsupported, program_.label(index), " is a ", to_string(op.kind),
           " node, and a graph that is launched from the device holds only kernels, copies and fills");
    }
  }
  auto params = zeroed<CUDA_GRAPH_INSTANTIATE_PARAMS>();
  if (priorities) params.flags |= CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY;
  if (options.device_launch) params.flags |= CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH;
  if (unfreed_ && !options.device_launch) params.flags |= CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
  CUgraphExec exec = nullptr;
  const CUresult result = cu::GraphInstantiateWithParams.attempt(&exec, lowered_.graph.get(), &params);
  if (result != CUDA_SUCCESS) {
    const StepIndex step = step_of(params.hErrNode_out);
    const bool confined = step != none && program_.steps[step].op.kind == NodeKind::kernel &&
                          (lowered_.nodes[step].in_body || options.device_launch);
    throw Error{
        Errc::driver,
        text("the driver cannot instantiate ", step == none ? "the graph" : program_.label(step), ": ",
             describe(result),
             confined ? ". A kernel that uses dynamic parallelism or launches graphs cannot be in a loop, "
                        "a branch or a graph that is launched from the device: move it out"
                      : ""),
        result};
  }
  exec_ = OwnedExec{exec, {device_}};
}

inline void CudaInstance::accept(CUresult result, StepIndex step) {
  ++backend_.calls;
  set_since_upload_ = true;
  if (patcher_) patcher_->note_host_call(step);
  if (result != CUDA_SUCCESS) refuse_call(result);
}

inline void CudaInstance::send(StepIndex step, const CUDA_KERNEL_NODE_PARAMS& launch) {
  accept(cu::GraphExecKernelNodeSetParams.attempt(exec_.get(), lowered_.nodes[step].handle, &launch), step);
}

void CudaInstance::send(StepIndex step, CUgraphNodeParams& params) {
  const NativeNode& node = lowered_.nodes[step];
  CUgraphNode handle = params.type == CU_GRAPH_NODE_TYPE_HOST ? node.host_part : node.handle;
  accept(cu::GraphExecNodeSetParams.attempt(exec_.get(), handle, &params), step);
}

void CudaInstance::set_enabled(StepIndex step, unsigned enabled) {
  const Step& own = program_.steps[step];
  const ContextScope scope{context_for(own.op, device_of(own, device_))};
  accept(cu::GraphNodeSetEnabled.attempt(exec_.get(), lowered_.nodes[step].handle, enabled), step);
}

[[gnu::hot]] void CudaInstance::set(StepIndex step, const Work& work, Extent extent) {
  const NativeNode& node = lowered_.nodes[step];
  prepared_.forget(step);
  if (checks_.needed()) checks_.check(step, work);
  if (extent == Extent::arguments && broadcasts_to(step)) return patcher_->mark(step);
  if (extent != Extent::everything && node.function != nullptr && !node.stand_in &&
      (extent == Extent::arguments || config_of(work).grid.x <= node.easy_grid)) {
    const CUDA_KERNEL_NODE_PARAMS& launch = params_.launch.describe(
        node.function, config_of(work), work.fields + launch_fields_bytes, node.argument_bytes);
    const CUresult result = cu::GraphExecKernelNodeSetParams.attempt(exec_.get(), node.handle, &launch);
    // A library may have lowered its kernel's limit of shared memory, which the longer way mends.
    if (result == CUDA_SUCCESS) return accept(result, step);
  }
  if (node.type == CU_GRAPH_NODE_TYPE_EMPTY && work.op->kind != NodeKind::prefetch) refuse_empty();
  work.op->kind == NodeKind::kernel ? set_kernel(step, work, extent) : set_other(step, work);
}

std::span<const StepIndex> CudaInstance::set_values(std::span<const StepIndex> kernels) {
  if (patcher_ || checks_.needed() || !prepared_.prepare(kernels, program_, lowered_)) return kernels;
  const std::size_t taken = prepared_.send(exec_.get(), params_.launch);
  backend_.calls += taken;
  set_since_upload_ = true;
  // `set` mends what the driver has refused, or says why.
  return taken == prepared_.size() ? prepared_.others() : kernels;
}

[[gnu::noinline]] void CudaInstance::set_other(StepIndex step, const Work& work) {
  NativeNode& node = lowered_.nodes[step];
  const int device = device_of(program_.steps[step], device_);
  const ContextScope scope{device};
  CUgraphNodeParams& params = params_.describe(work, {device, node.in_body});
  if (params.type != node.type || params_.staging() != node.staging || node.staging == Staging::by_driver) {
    // Freeing its staging memory here would wait for the device.
    if (auto unused = params_.take_call()) backend_.retire(std::move(unused));
    throw Refusal{"its operand is or was pageable memory, or needs another kind of driver node"};
  }
  const bool on_device = node.type != CU_GRAPH_NODE_TYPE_EMPTY && node.type != CU_GRAPH_NODE_TYPE_HOST;
  node.was_set = true;
  if (on_device && (!node.stand_in || has_switch(node))) send(step, params);
  if (node.host_part == nullptr) return;
  if (!node.stand_in) send(step, params_.host_part());
  if (auto old = std::exchange(lowered_.calls.find(step)->second, params_.take_call()))
    backend_.retire(std::move(old));
}

[[gnu::noinline]] void CudaInstance::set_kernel(StepIndex step, const Work& work, Extent extent) {
  NativeNode& node = lowered_.nodes[step];
  const Step& before = program_.steps[step];
  const int device = device_of(before, device_);
  const LoadedFunction& function = as<Function>(work.op->subject).on(device);
  if (extent == Extent::everything) node.easy_grid = 0;
  if (extent != Extent::arguments || config_of(work).shared_bytes > 0) prepare_launch(work, device);
  if (extent != Extent::arguments) {
    if (node.waits_for != none && !function.waits_for_predecessor) {
      throw Refusal{"it starts before its predecessor ends, and its new kernel would not wait"};
    }
    if (node.waits_for != none && function.has_constants && !node.near_constants)
      throw Refusal{"it starts before its predecessor ends, and its new kernel may read a __constant__"};
    // A per-node call keeps the node's cluster size.
    if (as<Function>(work.op->subject).on(device).required_cluster != node.required_cluster)
      throw Refusal{"its kernel now requires another cluster size"};
    if (node.waits_for != none && lowered_.nodes[node.waits_for].trigger == Trigger::early &&
        crowds_device(work, device)) {
      held_back_.push_back(node.waits_for);
      prepared_.forget(node.waits_for);
      lowered_.nodes[node.waits_for].trigger = Trigger::at_end;
      lowered_.nodes[node.waits_for].function = nullptr;
    }
  }
  check_accesses(node, work);
  if (node.stand_in) return;
  std::optional<ContextScope> elsewhere;
  if (CUcontext context = context_for(*work.op, device); context != context_of(device_))
    elsewhere.emplace(context);
  send(step, params_.launch.describe(function, work,
                                     function.waits_for_predecessor ? node.trigger : Trigger::early));
  if (!elsewhere) note_function(node, function, work);
  if (node.feeder != nullptr) send_feeds(step, feeds_of(work, node.fed, device), device);
}

void CudaInstance::send_feeds(StepIndex step, const Feeds& feeds, int device) {
  accept(cu::GraphExecKernelNodeSetParams.attempt(exec_.get(), lowered_.nodes[step].feeder,
                                                  &describe_feeder(params_.launch, feeds, device)),
         step);
}

void CudaInstance::hold_back() {
  Bytes scratch;
  for (; !held_back_.empty(); held_back_.pop_back()) {
    const StepIndex step = held_back_.back();
    if (!program_.steps[step].active()) continue;
    try {
      set_kernel(step, program_.work(step, scratch), Extent::arguments);
    } catch (const Refusal& refusal) {
      fail(Errc::driver, program_.label(step), ": ", refusal.reason);
    }
  }
}

void CudaInstance::upload(CUstream stream) {
  upload_exec(exec_.get(), stream);
  set_since_upload_ = false;
}

void CudaInstance::upload_for_feeders(CUstream stream) {
  if (lowered_.has_feeders && set_since_upload_) upload(stream);
}

bool CudaInstance::send_patches(CUstream stream) {
  // An upload is ordered behind all launches of the exec, also those that cudag did not make.
  if (handed_out_) patcher_->upload_first();
  return patcher_->send(exec_.get(), stream);
}

bool CudaInstance::awaits_upload() const noexcept {
  return has_patches() || !held_back_.empty() || (needs_uploads_ && set_since_upload_);
}

void CudaInstance::refresh(StepIndex step, const Work& work) {
  prepared_.forget(step);
  check_accesses(lowered_.nodes[step], work);
  if (work.op->kind == NodeKind::alloc) checks_.check_taken_up(step, *work.op);
  // A broadcast that is still pending may no longer reach it.
  if (has_patches()) patcher_->mark(step);
}

void CudaInstance::enable(StepIndex step, const Work& work) {
  NativeNode& node = lowered_.nodes[step];
  if (node.type == CU_GRAPH_NODE_TYPE_EMPTY) refuse_empty();
  if (has_switch(node)) set_enabled(step, 1);
  node.stand_in = false;
  // The driver forgets what was set before it launched a node disabled, and has left out a copy that was only
  // enabled. So only a copy that it cannot set is spared.
  const bool settable = node.type != CU_GRAPH_NODE_TYPE_MEMCPY ||
                        (node.staging != Staging::by_driver && copy_kind.obstacle(work, work) == nullptr);
  if (settable || node.host_part != nullptr || node.was_set) set(step, work, Extent::everything);
}

void CudaInstance::disable(StepIndex step) {
  prepared_.forget(step);
  NativeNode& node = lowered_.nodes[step];
  if (node.type == CU_GRAPH_NODE_TYPE_EMPTY) return;
  if (has_switch(node)) set_enabled(step, 0);
  if (!has_switch(node) || node.host_part != nullptr) send_stand_in(step);
}

void CudaInstance::send_stand_in(StepIndex step) {
  NativeNode& node = lowered_.nodes[step];
  const int device = device_of(program_.steps[step], device_);
  const ContextScope scope{context_for(program_.steps[step].op, device)};
  if (node.host_part != nullptr) {
    send(step, params_.host(nullptr));
  } else if (node.type == CU_GRAPH_NODE_TYPE_MEMSET) {
    CUgraphNodeParams& params = params_.blank(CU_GRAPH_NODE_TYPE_MEMSET);
    params.memset.dst = builtins_on(device).spare_word;
    params.memset.elementSize = sizeof(unsigned);
    params.memset.width = params.memset.height = 1;
    params.memset.ctx = context_of(device);
    send(step, params);
  } else {
    Bytes scratch;
    if (node.feeder != nullptr) send_feeds(step, zeroed<Feeds>(), device);
    send(step, params_.launch.stand_in(program_.work(step, scratch), device));
  }
  node.stand_in = true;
}

void CudaInstance::suspend() {
  prepared_.forget_all();
  if (patcher_) patcher_->spell_out_params();
  for (auto& [step, call] : lowered_.calls) {
    if (call) backend_.retire(std::move(call));
  }
}

void CudaInstance::append_native_nodes(StepIndex step, std::vector<cudaGraphNode_t>& out) const {
  const NativeNode& node = lowered_.nodes[step];
  if (node.handle != nullptr) out.push_back(node.handle);
  if (node.feeder != nullptr) out.push_back(node.feeder);
  if (node.host_part != nullptr && node.host_part != node.handle) out.push_back(node.host_part);
}

std::vector<StepIndex> CudaInstance::steps_as_added() const {
  std::vector<StepIndex> steps;
  for (const std::vector<StepIndex>& scope : lowered_.added)
    steps.insert(steps.end(), scope.begin(), scope.end());
  return steps;
}

StepIndex CudaInstance::step_of(cudaGraphNode_t node) const {
  std::call_once(indexed_, [this] {
    for (StepIndex step = 0; step < lowered_.nodes.size(); ++step) {
      for (CUgraphNode handle :
           {lowered_.nodes[step].handle, lowered_.nodes[step].host_part, lowered_.nodes[step].feeder}) {
        if (handle != nullptr) step_of_node_.emplace(handle, step);
      }
    }
  });
  const auto found = step_of_node_.find(node);
  return found == step_of_node_.end() ? none : found->second;
}

}  // namespace cudag::detail
