#include "cuda/lower.hpp"

#include <bit>

#include "graph/kinds.hpp"
#include "runtime/builtins.hpp"
#include "support/fail.hpp"

namespace cudag::detail {
namespace {

using Role = Layout::Role;

CUgraphEdgeData edge_data(EdgeKind kind) noexcept {
  auto data = zeroed<CUgraphEdgeData>();
  if (kind == EdgeKind::programmatic) {
    data.type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
    data.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC;
  } else if (kind == EdgeKind::launch_completion) {
    data.from_port = CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER;
  }
  return data;
}

CUgraphConditionalNodeType conditional_type(NodeKind kind) noexcept {
  if (kind == NodeKind::while_loop) return CU_GRAPH_COND_TYPE_WHILE;
  return kind == NodeKind::switch_on ? CU_GRAPH_COND_TYPE_SWITCH : CU_GRAPH_COND_TYPE_IF;
}

class Lowerer {
 public:
  Lowerer(Program& program, const LowerOptions& options, NodeParams& params)
      : program_{program}, options_{options}, params_{params}, layout_{lay_out(program, options.implied)} {
    result_.graph = make_graph(options.device);
    result_.nodes.resize(program.steps.size());
    scopes_.resize(layout_.scope_count, result_.graph.get());
    handles_.resize(layout_.items.size());
  }

  Lowered run() && {
    make_conditions();
    if (options_.programmatic_edges) {
      for (const StepIndex step :
           add_programmatic_edges(layout_, [this](StepIndex s) { return starts_early(s); })) {
        result_.nodes[step].must_wait = true;
      }
    }
    for (std::uint32_t i = 0; i < layout_.items.size(); ++i) {
      const Layout::Item& item = layout_.items[i];
      if (item.role == Role::step) {
        blaming([&] { return program_.label(item.subject); }, [&] { add_step(i); });
      } else {
        add_helper(i);
      }
    }
    return std::move(result_);
  }

 private:
  void make_conditions() {
    for (SymbolTable::Slot& slot : program_.symbols.slots) {
      if (slot.maker != none) continue;
      const int device =
          slot.user == none ? options_.device : device_of(program_.steps[slot.user], options_.device);
      CUgraphConditionalHandle handle = 0;
      cu::GraphConditionalHandleCreate(&handle, scopes_[0], context_of(device),
                                       as<ConditionSymbol>(slot.symbol).default_value,
                                       CU_GRAPH_COND_ASSIGN_DEFAULT);
      slot.value = handle;
      ++result_.driver_calls;
    }
  }

  bool starts_early(StepIndex index) {
    const Step& step = program_.steps[index];
    if (step.op.kind != NodeKind::kernel || !as<Function>(step.op.subject).is_for_each() || step.removed ||
        step.device != Op::inherited_device) {
      return false;
    }
    return blaming([&] { return program_.label(index); },
                   [&] {
                     const LaunchConfig config = config_of(program_.work(index, scratch_));
                     return config.cluster.volume() == 1 && !config.cooperative &&
                            as<Function>(step.op.subject).on(options_.device).waits_for_predecessor;
                   });
  }

  /// Adds the driver's node for item `index`.
  CUgraphNode add(std::uint32_t index, CUgraphNodeParams& params) {
    if (handles_[index] != nullptr) {
      // It is the second node of its item.
      CUgraphNode first = handles_[index];
      cu::GraphAddNode(&handles_[index], scopes_[layout_.items[index].scope], &first, nullptr, 1, &params);
      ++result_.driver_calls;
      return handles_[index];
    }
    dependencies_.clear();
    edges_.clear();
    bool all_full = true;
    for (const Link link : layout_.dag.preds(index)) {
      dependencies_.push_back(handles_[link.from]);
      // Either end may have become an empty node, which takes only full edges.
      const bool special = link.kind != EdgeKind::full && params.type == CU_GRAPH_NODE_TYPE_KERNEL &&
                           native(link.from).type == CU_GRAPH_NODE_TYPE_KERNEL;
      if (special) native(link.from).programmatic = native(index).programmatic = true;
      edges_.push_back(edge_data(special ? link.kind : EdgeKind::full));
      all_full = all_full && !special;
    }
    CUgraph scope = scopes_[layout_.items[index].scope];
    if (all_full && params.type == CU_GRAPH_NODE_TYPE_KERNEL) {
      // The call for kernels alone is the faster one.
      const auto launch = std::bit_cast<CUDA_KERNEL_NODE_PARAMS>(params.kernel);
      cu::GraphAddKernelNode(&handles_[index], scope, dependencies_.data(), dependencies_.size(), &launch);
    } else {
      cu::GraphAddNode(&handles_[index], scope, dependencies_.data(), all_full ? nullptr : edges_.data(),
                       dependencies_.size(), &params);
    }
    ++result_.driver_calls;
    return handles_[index];
  }

  NativeNode& native(std::uint32_t item) { return result_.nodes[layout_.items[item].subject]; }

  void add_helper(std::uint32_t index) {
    const Layout::Item& item = layout_.items[index];
    if (item.role == Role::join) {
      CUgraphNode handle = add(index, params_.blank(CU_GRAPH_NODE_TYPE_EMPTY));
      if (item.subject != none) native(index).handle = handle;
      return;
    }
    const SymbolTable::Slot& slot = program_.symbols.slots[item.subject];
    const int device =
        slot.user == none ? options_.device : device_of(program_.steps[slot.user], options_.device);
    if (item.role == Role::idle_condition) {
      add(index, conditional(slot.value, CU_GRAPH_COND_TYPE_IF, 1, device));
      return;
    }
    const std::array<std::uint64_t, 2> arguments{slot.value, as<ConditionSymbol>(slot.symbol).default_value};
    add(index,
        params_.kernel(params_.launch.describe(builtins_on(device).reset_condition, {}, arguments.data(),
                                               sizeof(CUgraphConditionalHandle) + sizeof(unsigned))));
  }

  CUgraphNodeParams& conditional(std::uint64_t handle, CUgraphConditionalNodeType type, unsigned arms,
                                 int device) {
    CUgraphNodeParams& params = params_.blank(CU_GRAPH_NODE_TYPE_CONDITIONAL);
    params.conditional.handle = handle;
    params.conditional.type = type;
    params.conditional.size = arms;
    params.conditional.ctx = context_of(device);
    return params;
  }

  SymbolTable::Slot& symbol_of(const Step& step) {
    return program_.symbols.slots[program_.symbols.slot_of(*step.op.subject)];
  }

  CUgraphNodeParams& describe_memory(const Step& step, int device) {
    const SymbolTable::Slot& symbol = symbol_of(step);
    const std::size_t bytes = allocation_bytes(program_.steps[symbol.maker].op);
    if (bytes == 0) return params_.blank(CU_GRAPH_NODE_TYPE_EMPTY);
    if (step.op.kind == NodeKind::free) {
      CUgraphNodeParams& params = params_.blank(CU_GRAPH_NODE_TYPE_MEM_FREE);
      params.free.dptr = symbol.value;
      return params;
    }
    CUgraphNodeParams& params = params_.blank(CU_GRAPH_NODE_TYPE_MEM_ALLOC);
    params.alloc.poolProps.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    params.alloc.poolProps.location = {CU_MEM_LOCATION_TYPE_DEVICE, device};
    params.alloc.bytesize = bytes;
    return params;
  }

  CUgraphNodeParams& describe(const Step& step, const Work& work, Placement place) {
    if (info(step.op.kind).conditional) {
      return conditional(symbol_of(step).value, conditional_type(step.op.kind), step.body_count,
                         place.device);
    }
    if (info(step.op.kind).toggle == Toggle::never) return describe_memory(step, place.device);
    if (step.removed || !has_work(work) || (!step.active && !options_.keep_disabled))
      return params_.blank(CU_GRAPH_NODE_TYPE_EMPTY);
    return params_.describe(work, place);
  }

  void add_step(std::uint32_t index) {
    const Layout::Item& item = layout_.items[index];
    const Step& step = program_.steps[item.subject];
    const Placement place{device_of(step, options_.device), item.scope != 0};
    std::optional<ContextScope> elsewhere;
    if (place.device != options_.device) elsewhere.emplace(place.device);

    const Work work = program_.work(item.subject, scratch_);
    CUgraphNodeParams& params = describe(step, work, place);
    NativeNode& node = native(index);
    node.type = params.type;
    node.in_body = place.in_body;
    if (node.type == CU_GRAPH_NODE_TYPE_MEMCPY) node.staging = params_.staging();
    if (node.staging == Staging::before) node.host_part = add(index, params_.host_part());
    node.handle = add(index, params);
    if (node.staging == Staging::after) node.host_part = add(index, params_.host_part());
    if (node.type == CU_GRAPH_NODE_TYPE_HOST) node.host_part = node.handle;

    if (node.type == CU_GRAPH_NODE_TYPE_KERNEL && step.op.kind == NodeKind::kernel) {
      if (!elsewhere) note_function(node, as<Function>(step.op.subject).on(place.device), work);
      result_.driver_calls += set_attributes(node.handle, work);
    } else if (node.host_part != nullptr) {
      result_.calls[item.subject] = params_.take_call();
    } else if (node.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
      symbol_of(step).value = params.alloc.dptr;
    } else if (node.type == CU_GRAPH_NODE_TYPE_CONDITIONAL) {
      std::copy_n(params.conditional.phGraph_out, step.body_count, &scopes_[item.first_scope]);
    }
  }

  Program& program_;
  const LowerOptions& options_;
  NodeParams& params_;
  Layout layout_;
  Lowered result_;
  std::vector<CUgraph> scopes_;
  std::vector<CUgraphNode> handles_;
  std::vector<CUgraphNode> dependencies_;
  std::vector<CUgraphEdgeData> edges_;
  Bytes scratch_;
};

}  // namespace

Lowered lower(Program& program, const LowerOptions& options, NodeParams& params) {
  return Lowerer{program, options, params}.run();
}

}  // namespace cudag::detail
