#include "backends/cuda/device_patcher.hpp"

#include <algorithm>

#include "backends/cuda/feeder.hpp"
#include "kernels/builtins.hpp"

namespace cudag::detail {
namespace {

template <class... A>
void launch_over(std::size_t count, CUfunction kernel, CUstream stream, A... args) {
  constexpr unsigned block = 64;
  std::array<void*, sizeof...(A)> pointers{&args...};
  cu::LaunchKernel(kernel, static_cast<unsigned>((count + block - 1) / block), 1, 1, block, 1, 1, 0, stream,
                   pointers.data(), nullptr);
}

}  // namespace

DevicePatcher::DevicePatcher(Program& program, Lowered& lowered, Backend& backend, int device)
    : program_{program},
      backend_{backend},
      device_{device},
      nodes_(program.nodes.size()),
      is_dirty_(program.nodes.size()),
      sent_{program.nodes.size()} {
  dirty_.reserve(program.nodes.size());
  builtins_on(device);
  for (ExecNodeIndex index = 0; index < program.nodes.size(); ++index) {
    const NativeNode& node = lowered.nodes[index];
    if (program.nodes[index].op.kind != NodeKind::kernel || node.type != CU_GRAPH_NODE_TYPE_KERNEL ||
        node.in_body || node.reads_memory || !has_switch(node) ||
        context_for(program.nodes[index].op, device_of(program.nodes[index], device)) != context_of(device)) {
      continue;
    }
    nodes_[index] = make_device_updatable(node.handle);
    ++lowered.driver_calls;
  }
}

void DevicePatcher::mark(const Resource& param) {
  if (std::ranges::find(params_, &param) == params_.end()) params_.push_back(&param);
}

void DevicePatcher::spell_out_params() noexcept {
  for (const Resource* param : params_) {
    if (const ParamUse* use = program_.params.find(*param)) {
      for (const ExecNodeIndex index : use->users) mark(index);
    }
  }
  params_.clear();
}

const LoadedFunction& DevicePatcher::function_of(ExecNodeIndex index) const {
  return as<Function>(program_.nodes[index].op.subject).on(device_);
}

bool DevicePatcher::send(CUgraphExec exec, CUstream stream) {
  if (!has_pending()) return false;
  if (needs_upload_) upload_exec(exec, stream);
  needs_upload_ = false;
  std::erase_if(params_, [&](const Resource* param) {
    ParamUse* use = program_.params.find(*param);
    const bool at_once = use != nullptr && use->tidy && use->broadcast_users > 0 &&
                         use->seen->bytes.size() <= largest_broadcast;
    if (at_once) broadcast(*use, stream);
    return at_once;
  });
  spell_out_params();
  return send_nodes(stream);
}

const DevicePatcher::Targets& DevicePatcher::targets_of(ParamUse& use) {
  if (use.targets) return *targets_.at(&use.param());
  for (auto entry = targets_.begin(); entry != targets_.end();) {
    if (!entry->second->current.expired()) {
      ++entry;
      continue;
    }
    backend_.retire(std::move(entry->second));
    entry = targets_.erase(entry);
  }

  const auto bytes =
      static_cast<std::uint32_t>(use.seen->bytes.empty() ? sizeof(void*) : use.seen->bytes.size());
  std::vector<PatchTarget> list;
  for (const ExecNodeIndex index : std::span{use.users}.first(use.broadcast_users)) {
    const Op& op = program_.nodes[index].op;
    const auto& routine = as<Routine>(op.subject);
    for (const Binding& binding : op.bindings) {
      if (binding.source.get() != &use.param()) continue;
      const std::uint32_t within =
          binding.position - routine.start - routine.parameters[binding.argument].offset;
      list.push_back({nodes_[index], function_of(index).layout[binding.argument].offset + within, bytes});
      sent_.share(index, function_of(index).bytes, list.back());
    }
  }
  auto targets = std::make_unique<Targets>();
  targets->count = list.size();
  targets->memory = allocate(Host{}, std::span{list}.size_bytes());
  std::memcpy(targets->memory.data, list.data(), targets->memory.bytes);
  auto token = std::make_shared<char>();
  targets->current = token;
  const Targets& added = *(targets_[&use.param()] = std::move(targets));
  use.targets = std::move(token);
  return added;
}

void DevicePatcher::broadcast(ParamUse& use, CUstream stream) {
  const Targets& targets = targets_of(use);
  Blob<largest_broadcast> value{};
  store(value.bytes, use.seen->slice.data);
  std::ranges::copy(use.seen->bytes, value.bytes);
  launch_over(targets.count, builtins_on(device_).broadcast, stream, targets.memory.data, targets.count,
              value);
}

bool DevicePatcher::send_nodes(CUstream stream) {
  pieces_.clear();
  Bytes resolved;
  Bytes moved;
  try {
    for (const ExecNodeIndex index : dirty_) {
      const LoadedFunction& function = function_of(index);
      const Work work = program_.work(index, resolved);
      const std::byte* arguments = work.fields + launch_fields_bytes;
      if (!function.same_layout) {
        moved.resize(function.bytes);
        write_arguments(function, work, moved.data());
        arguments = moved.data();
      }
      sent_.append_changes(index, nodes_[index], {arguments, function.bytes}, pieces_);
    }
    if (const std::size_t bytes = std::span{pieces_}.size_bytes(); bytes > 0) {
      void* start = std::memcpy(reserve(bytes), pieces_.data(), bytes);
      launch_over(pieces_.size(), builtins_on(device_).patch_nodes, stream, start, pieces_.size());
    }
  } catch (...) {
    for (const ExecNodeIndex index : dirty_) sent_.forget(index);
    throw;
  }
  for (const ExecNodeIndex index : dirty_) is_dirty_[index] = false;
  dirty_.clear();
  return !pieces_.empty();
}

std::byte* DevicePatcher::reserve(std::size_t bytes) {
  constexpr std::size_t smallest_block = std::size_t{256} << 10;
  if (blocks_.empty() || blocks_.back()->used + bytes > blocks_.back()->memory.bytes) {
    // Launches end in order, so if the oldest block is still being read, all are.
    std::unique_ptr<Block> block;
    if (!blocks_.empty() && (!blocks_.front()->read_until || blocks_.front()->read_until->passed())) {
      block = std::move(blocks_.front());
      blocks_.pop_front();
      block->used = 0;
    }
    if (block && block->memory.bytes < bytes) backend_.retire(std::exchange(block, nullptr));
    if (!block) {
      block = std::make_unique<Block>();
      block->memory = allocate(Host{}, std::max(smallest_block, 4 * bytes));
    }
    blocks_.push_back(std::move(block));
  }
  Block& block = *blocks_.back();
  return block.memory.data + std::exchange(block.used, block.used + bytes);
}

}  // namespace cudag::detail
