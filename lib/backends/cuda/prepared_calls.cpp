#include "backends/cuda/prepared_calls.hpp"

#include <algorithm>

#include "graph/resolve_in_line.hpp"
#include "kinds/launch_config.hpp"

namespace cudag::detail {
namespace {

// With longer arguments, a copy of them would save nothing.
constexpr std::size_t longest_prepared_fields = 256;

bool can_be_prepared(const ExecNode& exec_node, const NativeNode& node) noexcept {
  const auto is_plain = [](const Binding& binding) {
    return !binding.symbolic() || (is_plain_value(binding) && !is_config(binding));
  };
  return exec_node.active() && node.function != nullptr && !node.runs_noop &&
         exec_node.op.fields.size() <= longest_prepared_fields &&
         std::ranges::all_of(exec_node.op.bindings, is_plain);
}

}  // namespace

bool PreparedCalls::prepare(std::span<const ExecNodeIndex> exec_nodes, const Program& program,
                            const Lowered& lowered) {
  if (!std::ranges::equal(exec_nodes, exec_nodes_)) {
    ready_ = false;
    exec_nodes_.assign(exec_nodes.begin(), exec_nodes.end());
    return false;
  }
  if (ready_) return true;
  calls_.clear();
  places_.clear();
  arguments_.clear();
  others_.clear();
  has_call_.assign(program.nodes.size(), false);
  for (const ExecNodeIndex exec_node : exec_nodes) {
    has_call_[exec_node] = can_be_prepared(program.nodes[exec_node], lowered.nodes[exec_node]);
    has_call_[exec_node] ? add(program.nodes[exec_node].op, lowered.nodes[exec_node])
                         : others_.push_back(exec_node);
  }
  ready_ = true;
  return true;
}

void PreparedCalls::add(const Op& op, const NativeNode& node) {
  const std::size_t first_place = places_.size();
  for (const Binding& binding : op.bindings) {
    if (binding.symbolic())
      places_.push_back({&as<ParamState>(binding.source), binding.position - launch_fields_bytes});
  }
  arguments_.insert(arguments_.end(), op.fields.begin() + launch_fields_bytes, op.fields.end());
  const LaunchConfig config = config_of({&op, op.fields.data()});
  calls_.push_back({node.handle, node.function, config.grid, config.block,
                    static_cast<std::uint32_t>(config.shared_bytes),
                    static_cast<std::uint16_t>(node.argument_bytes),
                    static_cast<std::uint16_t>(op.fields.size() - launch_fields_bytes),
                    static_cast<std::uint16_t>(places_.size() - first_place)});
}

[[gnu::hot]] std::size_t PreparedCalls::send(CUgraphExec exec, KernelLaunch& launch) {
  std::byte* arguments = arguments_.data();
  const Place* place = places_.data();
  std::size_t taken = 0;
  for (const Call& call : calls_) {
    for (const Place* end = place + call.places; place != end; ++place) {
      const auto& value = place->param->value()->bytes;
      copy_few(value.data(), value.size(), arguments + place->offset);
    }
    const LaunchConfig config{.grid = call.grid, .block = call.block, .shared_bytes = call.shared_bytes};
    const auto& params = launch.describe(call.function, config, arguments, call.argument_bytes);
    if (cu::GraphExecKernelNodeSetParams.attempt(exec, call.node, &params) != CUDA_SUCCESS) break;
    arguments += call.padded_bytes;
    ++taken;
  }
  return taken;
}

}  // namespace cudag::detail
