#include "backends/cuda/cuda_instance.hpp"

#include "backends/cuda/cuda_facts.hpp"
#include "driver/release_thread.hpp"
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

bool has_gaps(const Work& copy) noexcept {
  return std::ranges::any_of(std::array{rows_of(target_of(copy)), rows_of(source_of(copy))},
                             [](const Pitch& rows) { return extent(rows) != volume(rows); });
}

LowerOptions lower_options(int device, const ExecOptions& options) noexcept {
  return {
      .device = device,
      .implied = options.drop_implied_edges ? ImpliedEdges::drop : ImpliedEdges::keep,
      .programmatic_edges = options.programmatic_edges && !options.device_patching && !options.device_launch,
      .transfer_kernels = options.optimize,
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

  for (ExecNodeIndex index = 0; index < program.nodes.size(); ++index) {
    if (lowered_.nodes[index].ordinary) continue;
    const ExecNode& exec_node = program.nodes[index];
    const NodeKind kind = exec_node.op.kind;
    if (exec_node.lowered() &&
        (kind == NodeKind::record || kind == NodeKind::wait || kind == NodeKind::prefetch))
      attended_.push_back(index);
    if (exec_node.active() || !exec_node.lowered() || info(kind).toggle != Toggle::patch) continue;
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
  for (ExecNodeIndex index = 0; index < program_.nodes.size(); ++index) {
    if (lowered_.nodes[index].ordinary) continue;
    const Op& op = program_.nodes[index].op;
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
    const ExecNodeIndex index = exec_node_of(params.hErrNode_out);
    const bool confined = index != none && program_.nodes[index].op.kind == NodeKind::kernel &&
                          (lowered_.nodes[index].in_body || options.device_launch);
    throw Error{
        Errc::driver,
        text("the driver cannot instantiate ", index == none ? "the graph" : program_.label(index), ": ",
             describe(result),
             confined ? ". A kernel that uses dynamic parallelism or launches graphs cannot be in a loop, "
                        "a branch or a graph that is launched from the device: move it out"
                      : ""),
        result};
  }
  exec_ = OwnedExec{exec, {device_}};
}

inline void CudaInstance::accept(CUresult result, ExecNodeIndex index) {
  ++backend_.calls;
  set_since_upload_ = true;
  if (patcher_) patcher_->note_host_call(index);
  if (result != CUDA_SUCCESS) refuse_call(result);
}

inline void CudaInstance::send(ExecNodeIndex index, const CUDA_KERNEL_NODE_PARAMS& launch) {
  accept(cu::GraphExecKernelNodeSetParams.attempt(exec_.get(), lowered_.nodes[index].handle, &launch), index);
}

void CudaInstance::send(ExecNodeIndex index, CUgraphNodeParams& params) {
  const NativeNode& node = lowered_.nodes[index];
  CUgraphNode handle = params.type == CU_GRAPH_NODE_TYPE_HOST ? node.host_part : node.handle;
  accept(cu::GraphExecNodeSetParams.attempt(exec_.get(), handle, &params), index);
}

void CudaInstance::set_enabled(ExecNodeIndex index, unsigned enabled) {
  const ExecNode& own = program_.nodes[index];
  const ContextScope scope{context_for(own.op, device_of(own, device_))};
  accept(cu::GraphNodeSetEnabled.attempt(exec_.get(), lowered_.nodes[index].handle, enabled), index);
}

[[gnu::hot]] void CudaInstance::set(ExecNodeIndex index, const Work& work, Extent extent) {
  const NativeNode& node = lowered_.nodes[index];
  if (checks_.needed()) checks_.check(index, work);
  if (extent == Extent::arguments && broadcasts_to(index)) return patcher_->mark(index);
  if (extent != Extent::everything && node.function != nullptr && !node.runs_noop &&
      (extent == Extent::arguments || config_of(work).grid.x <= node.easy_grid)) {
    const CUDA_KERNEL_NODE_PARAMS& launch = params_.launch.describe(
        node.function, config_of(work), work.fields + launch_fields_bytes, node.argument_bytes);
    const CUresult result = cu::GraphExecKernelNodeSetParams.attempt(exec_.get(), node.handle, &launch);
    // A library may have lowered its kernel's shared memory limit. `set_kernel` below raises the limit again.
    if (result == CUDA_SUCCESS) return accept(result, index);
  }
  if (node.type == CU_GRAPH_NODE_TYPE_EMPTY && work.op->kind != NodeKind::prefetch) refuse_empty();
  work.op->kind == NodeKind::kernel ? set_kernel(index, work, extent) : set_other(index, work);
}

void CudaInstance::set_transfer_kernel(ExecNodeIndex index, const Work& work) {
  const NativeNode& node = lowered_.nodes[index];
  const TransferOperands operands = transfer_operands(work, device_);
  if (!can_run_as_kernel(operands, device_) || !has_local_graph_buffers(*work.op, program_, device_))
    throw Refusal{
        "it runs as a kernel, and its new operand needs the driver's node, as pageable or peer memory does"};
  if (node.runs_noop) return;
  const bool is_last = index == lowered_.signaller;
  send(index, params_.transfer_kernel(operands, device_, node.trigger, is_last ? signal_word_ : nullptr));
  if (is_last) signals_ = params_.signals();
}

[[gnu::noinline]] void CudaInstance::set_other(ExecNodeIndex index, const Work& work) {
  NativeNode& node = lowered_.nodes[index];
  if (node.form == Layout::Form::transfer_kernel) return set_transfer_kernel(index, work);
  if (node.type == CU_GRAPH_NODE_TYPE_MEMCPY) {
    Bytes scratch;
    const Work was = program_.work(index, scratch);
    if ((has_gaps(was) || has_gaps(work)) &&
        std::memcmp(was.fields, work.fields, work.op->fields.size()) != 0)
      throw Refusal{"it is a pitched copy, which the driver cannot change"};
  }
  const int device = device_of(program_.nodes[index], device_);
  const ContextScope scope{device};
  CUgraphNodeParams& params = params_.describe(work, {device, node.in_body});
  if (params.type != node.type || params_.staging() != node.staging || node.staging == Staging::by_driver) {
    // Freeing the unused call's staging memory here would wait for the device.
    if (auto unused = params_.take_call()) backend_.retire(std::move(unused));
    throw Refusal{"its operand is or was pageable memory, or needs another kind of driver node"};
  }
  const bool on_device = node.type != CU_GRAPH_NODE_TYPE_EMPTY && node.type != CU_GRAPH_NODE_TYPE_HOST;
  node.was_set = true;
  if (on_device && (!node.runs_noop || has_switch(node))) send(index, params);
  if (node.host_part == nullptr) return;
  if (!node.runs_noop) send(index, params_.host_part());
  if (auto old = std::exchange(lowered_.calls.find(index)->second, params_.take_call()))
    backend_.retire(std::move(old));
}

[[gnu::noinline]] void CudaInstance::set_kernel(ExecNodeIndex index, const Work& work, Extent extent) {
  NativeNode& node = lowered_.nodes[index];
  const ExecNode& before = program_.nodes[index];
  const int device = device_of(before, device_);
  const LoadedFunction& function = as<Function>(work.op->subject).on(device);
  if (extent == Extent::everything) node.easy_grid = 0;
  if (extent != Extent::arguments || config_of(work).shared_bytes > 0) prepare_launch(work, device);
  if (extent != Extent::arguments) {
    if (node.waits_for != none && !waits_for_predecessor(work, device)) {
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
      lowered_.nodes[node.waits_for].trigger = Trigger::at_end;
      lowered_.nodes[node.waits_for].function = nullptr;
    }
  }
  check_accesses(node, work);
  if (node.runs_noop) return;
  const bool has_trigger = as<Function>(work.op->subject).is_for_each() && function.can_wait;
  std::optional<ContextScope> elsewhere;
  if (CUcontext context = context_for(*work.op, device); context != context_of(device_))
    elsewhere.emplace(context);
  send(index, params_.launch.describe(function, work, has_trigger ? node.trigger : Trigger::early));
  if (!elsewhere) note_function(node, function, work);
  if (node.feeder != nullptr) send_feeds(index, feeds_of(work, node.fed, device), device);
}

void CudaInstance::send_feeds(ExecNodeIndex index, const Feeds& feeds, int device) {
  accept(cu::GraphExecKernelNodeSetParams.attempt(exec_.get(), lowered_.nodes[index].feeder,
                                                  &describe_feeder(params_.launch, feeds, device)),
         index);
}

void CudaInstance::resend(ExecNodeIndex index) {
  if (!program_.nodes[index].active()) return;
  Bytes scratch;
  const Work work = program_.work(index, scratch);
  try {
    work.op->kind == NodeKind::kernel ? set_kernel(index, work, Extent::arguments) : set_other(index, work);
  } catch (const Refusal& refusal) {
    fail(Errc::driver, program_.label(index), ": ", refusal.reason);
  }
}

void CudaInstance::hold_back() {
  for (; !held_back_.empty(); held_back_.pop_back()) resend(held_back_.back());
}

bool CudaInstance::signal_to(std::uint32_t* word) {
  if (lowered_.signaller == none) return false;
  // The user's own launches would set the word too.
  if (handed_out_) word = nullptr;
  if (word != signal_word_) {
    std::uint32_t* const before = std::exchange(signal_word_, word);
    try {
      resend(lowered_.signaller);
    } catch (...) {
      signal_word_ = before;
      throw;
    }
  }
  // An inactive node is set again when it is enabled.
  signals_ = signals_ && program_.nodes[lowered_.signaller].active();
  return signals_;
}

void CudaInstance::upload(CUstream stream) {
  upload_exec(exec_.get(), stream);
  set_since_upload_ = false;
}

void CudaInstance::upload_for_feeders(CUstream stream) {
  if (lowered_.has_feeders && set_since_upload_) upload(stream);
}

bool CudaInstance::send_patches(CUstream stream) {
  // An upload waits for all launches of the exec, including those that cudag did not make.
  if (handed_out_) patcher_->upload_first();
  return patcher_->send(exec_.get(), stream);
}

bool CudaInstance::awaits_upload() const noexcept {
  return has_patches() || !held_back_.empty() || signals_ || (needs_uploads_ && set_since_upload_);
}

void CudaInstance::refresh(ExecNodeIndex index, const Work& work) {
  check_accesses(lowered_.nodes[index], work);
  if (work.op->kind == NodeKind::alloc) checks_.check_taken_up(index, *work.op);
  // A pending broadcast may no longer reach this node, so patch the node individually.
  if (has_patches()) patcher_->mark(index);
}

void CudaInstance::enable(ExecNodeIndex index, const Work& work) {
  NativeNode& node = lowered_.nodes[index];
  if (node.type == CU_GRAPH_NODE_TYPE_EMPTY) refuse_empty();
  if (has_switch(node)) set_enabled(index, 1);
  node.runs_noop = false;
  // Resend parameters after enabling, except for copies that the driver cannot update. The driver forgets
  // parameters that were set before a launch with the node disabled, and has skipped a copy that was enabled
  // without being set.
  const bool settable =
      node.type != CU_GRAPH_NODE_TYPE_MEMCPY || (node.staging != Staging::by_driver && !has_gaps(work));
  if (settable || node.host_part != nullptr || node.was_set) set(index, work, Extent::everything);
}

void CudaInstance::disable(ExecNodeIndex index) {
  NativeNode& node = lowered_.nodes[index];
  if (node.type == CU_GRAPH_NODE_TYPE_EMPTY) return;
  if (has_switch(node)) set_enabled(index, 0);
  if (!has_switch(node) || node.host_part != nullptr) send_noop(index);
}

void CudaInstance::send_noop(ExecNodeIndex index) {
  NativeNode& node = lowered_.nodes[index];
  const int device = device_of(program_.nodes[index], device_);
  const ContextScope scope{context_for(program_.nodes[index].op, device)};
  if (node.host_part != nullptr) {
    send(index, params_.host(nullptr));
  } else if (node.type == CU_GRAPH_NODE_TYPE_MEMSET) {
    CUgraphNodeParams& params = params_.blank(CU_GRAPH_NODE_TYPE_MEMSET);
    params.memset.dst = builtins_on(device).spare_word;
    params.memset.elementSize = sizeof(unsigned);
    params.memset.width = params.memset.height = 1;
    params.memset.ctx = context_of(device);
    send(index, params);
  } else if (node.form == Layout::Form::transfer_kernel) {
    send(index, params_.launch.describe(builtins_on(device).pass_on, {}, nullptr, 0));
  } else {
    Bytes scratch;
    if (node.feeder != nullptr) send_feeds(index, zeroed<Feeds>(), device);
    send(index, params_.launch.noop_kernel(program_.work(index, scratch), device));
  }
  node.runs_noop = true;
}

void CudaInstance::suspend() {
  if (patcher_) patcher_->spell_out_params();
  for (auto& [index, call] : lowered_.calls) {
    if (call) backend_.retire(std::move(call));
  }
}

void CudaInstance::append_native_nodes(ExecNodeIndex index, std::vector<cudaGraphNode_t>& out) const {
  const NativeNode& node = lowered_.nodes[index];
  if (node.handle != nullptr) out.push_back(node.handle);
  if (node.feeder != nullptr) out.push_back(node.feeder);
  if (node.host_part != nullptr && node.host_part != node.handle) out.push_back(node.host_part);
}

std::vector<ExecNodeIndex> CudaInstance::exec_nodes_as_added() const {
  std::vector<ExecNodeIndex> exec_nodes;
  for (const std::vector<ExecNodeIndex>& scope : lowered_.added)
    exec_nodes.insert(exec_nodes.end(), scope.begin(), scope.end());
  return exec_nodes;
}

ExecNodeIndex CudaInstance::exec_node_of(cudaGraphNode_t node) const {
  std::call_once(indexed_, [this] {
    for (ExecNodeIndex index = 0; index < lowered_.nodes.size(); ++index) {
      for (CUgraphNode handle :
           {lowered_.nodes[index].handle, lowered_.nodes[index].host_part, lowered_.nodes[index].feeder}) {
        if (handle != nullptr) exec_node_by_handle_.emplace(handle, index);
      }
    }
  });
  const auto found = exec_node_by_handle_.find(node);
  return found == exec_node_by_handle_.end() ? none : found->second;
}

}  // namespace cudag::detail
