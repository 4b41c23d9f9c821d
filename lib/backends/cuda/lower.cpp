#include "backends/cuda/lower.hpp"

#include <bit>
#include <map>

#include "backends/cuda/allocation_nodes.hpp"
#include "backends/cuda/cuda_facts.hpp"
#include "backends/cuda/feeder.hpp"
#include "backends/cuda/symbol_checks.hpp"
#include "driver/event_state.hpp"
#include "graph/kind.hpp"
#include "kernels/builtins.hpp"
#include "kernels/launch_attributes.hpp"
#include "kinds/launch_config.hpp"
#include "kinds/raw_words.hpp"
#include "support/fail.hpp"

namespace cudag::detail {
namespace {

using Role = Layout::Role;

CUgraphEdgeData edge_data(EdgeKind kind) noexcept {
  auto data = zeroed<CUgraphEdgeData>();
  if (kind == EdgeKind::full) return data;
  if (kind != EdgeKind::launch_completion) data.type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
  data.from_port = kind == EdgeKind::programmatic ? CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC
                                                  : CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER;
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
    result_.nodes.resize(program.nodes.size());
    result_.added.resize(layout_.scope_count);
    result_.added[0].reserve(layout_.items.size());
    scopes_.resize(layout_.scope_count, result_.graph.get());
    scope_owners_.resize(layout_.scope_count, none);
    handles_.resize(layout_.items.size());
  }

  Lowered run() && {
    make_conditions();
    run_passes();
    if (device_count() > 1) place_events();
    for (std::uint32_t i = 0; i < layout_.items.size(); ++i) {
      const Layout::Item& item = layout_.items[i];
      if (item.role == Role::exec_node) {
        blaming([&] { return program_.label(item.subject); }, [&] { add_exec_node(i); });
      } else {
        add_helper(i);
      }
    }
    // A conditional body ends when its leaves do, even if a kernel with a launch-completion edge is still
    // running. Add a leaf that waits for those kernels.
    for (const auto& [scope, kernels] : only_launched_) add_nothing(scope, kernels);
    // The driver refuses an empty graph for device launch.
    if (options_.device_launch && layout_.items.empty()) add_nothing(0, {});
    const SymbolChecks checks{program_, options_.device};
    if (checks.needed()) {
      for (ExecNodeIndex index = 0; index < program_.nodes.size(); ++index) {
        if (program_.nodes[index].removed()) continue;
        blaming([&] { return program_.label(index); },
                [&] { checks.check(index, program_.work(index, scratch_)); });
      }
    }
    for (const SymbolTable::Slot& symbol : program_.symbols.slots) {
      if (symbol.maker == none) continue;
      blaming([&] { return program_.label(symbol.maker); },
              [&] { checks.check_taken_up(symbol.maker, program_.nodes[symbol.maker].op); });
    }
    return std::move(result_);
  }

 private:
  void make_conditions() {
    for (SymbolTable::Slot& slot : program_.symbols.slots) {
      if (slot.maker != none) continue;
      CUgraphConditionalHandle handle = 0;
      cu::GraphConditionalHandleCreate(&handle, scopes_[0], context_of(device_at(slot.user)),
                                       as<ConditionSymbol>(slot.symbol).default_value,
                                       CU_GRAPH_COND_ASSIGN_DEFAULT);
      slot.value = handle;
      ++result_.driver_calls;
    }
  }

  /// An event belongs to the first device that uses it, which must be the one that records it.
  void place_events() {
    for (const ExecNode& exec_node : program_.nodes) {
      if (exec_node.op.kind == NodeKind::record && exec_node.lowered())
        static_cast<void>(as<EventState>(exec_node.op.subject).on(device_of(exec_node, options_.device)));
    }
  }

  void run_passes() {
    CudaFacts facts{program_, options_.device};
    order_conditionals(program_, layout_);
    if (options_.transfer_kernels) {
      choose_transfer_kernels(program_, layout_, facts);
      choose_signal(layout_);
    }
    if (options_.programmatic_edges) start_kernels_early(program_, layout_, facts);
  }

  /// The priority of the most urgent kernel. Transfer kernels get this priority, so that they do not delay
  /// that kernel.
  int transfer_priority() {
    if (transfer_priority_) return *transfer_priority_;
    transfer_priority_ = 0;
    Bytes scratch;
    for (const ExecNode& exec_node : program_.nodes) {
      if (exec_node.op.kind != NodeKind::kernel || exec_node.removed()) continue;
      transfer_priority_ =
          std::min(*transfer_priority_, config_of(with_present_config(exec_node.op, scratch)).priority);
    }
    return *transfer_priority_;
  }

  /// Returns the device of a node, or the exec's device for `none`.
  [[nodiscard]] int device_at(ExecNodeIndex index) const {
    return index == none ? options_.device : device_of(program_.nodes[index], options_.device);
  }

  CUgraphNodeParams& nothing(int device) {
    return params_.kernel(params_.launch.describe(builtins_on(device).pass_on, {}, nullptr, 0));
  }

  /// Adds the driver's node for item `index`.
  CUgraphNode add(std::uint32_t index, CUgraphNodeParams& params) {
    const Layout::Item& item = layout_.items[index];
    const CUgraphNodeType type = params.type;
    // A graph that the device launches cannot have an empty node.
    add_linked(index,
               type == CU_GRAPH_NODE_TYPE_EMPTY && options_.device_launch ? nothing(options_.device) : params,
               type);
    const bool works =
        item.role == Role::exec_node && type != CU_GRAPH_NODE_TYPE_EMPTY && type != CU_GRAPH_NODE_TYPE_HOST;
    result_.added[item.scope].push_back(works ? item.subject : none);
    return handles_[index];
  }

  /// Adds a no-op kernel that belongs to no layout item.
  CUgraphNode add_nothing(std::uint32_t scope, std::span<const CUgraphNode> after) {
    const ContextScope context{device_at(scope_owners_[scope])};
    KernelLaunch launch;
    CUgraphNode node = nullptr;
    cu::GraphAddKernelNode(
        &node, scopes_[scope], after.data(), after.size(),
        &launch.describe(builtins_on(device_at(scope_owners_[scope])).pass_on, {}, nullptr, 0));
    result_.added[scope].push_back(none);
    ++result_.driver_calls;
    return node;
  }

  /// The driver crashes at launch if a kernel depends both on another kernel's launch and on a node that is
  /// not a kernel. This function routes the dependencies on such nodes through a no-op kernel.
  void follow_only_kernels(std::uint32_t scope) {
    std::vector<CUgraphNode> others;
    std::size_t kept = 0;
    for (std::size_t i = 0; i < dependencies_.size(); ++i) {
      CUgraphNodeType type{};
      cu::GraphNodeGetType(dependencies_[i], &type);
      if (type != CU_GRAPH_NODE_TYPE_KERNEL) {
        others.push_back(dependencies_[i]);
      } else {
        dependencies_[kept] = dependencies_[i];
        edges_[kept++] = edges_[i];
      }
    }
    if (others.empty()) return;
    dependencies_.resize(kept + 1);
    edges_[kept] = edge_data(EdgeKind::full);
    dependencies_[kept] = add_nothing(scope, others);
  }

  /// Adds the node with its edges. `type` is the intended node type, which differs from `params.type` where a
  /// no-op kernel replaces an empty node.
  void add_linked(std::uint32_t index, CUgraphNodeParams& params, CUgraphNodeType type) {
    if (handles_[index] != nullptr) {
      // The item already has a node, so this second node follows that one.
      CUgraphNode first = handles_[index];
      cu::GraphAddNode(&handles_[index], scopes_[layout_.items[index].scope], &first, nullptr, 1, &params);
      ++result_.driver_calls;
      return;
    }
    dependencies_.clear();
    edges_.clear();
    bool all_full = true;
    bool after_a_launch = false;
    for (const Link link : layout_.dag.preds(index)) {
      dependencies_.push_back(handles_[link.from]);
      // Either end may have become an empty node, which takes only full edges.
      const bool special = link.kind != EdgeKind::full && type == CU_GRAPH_NODE_TYPE_KERNEL &&
                           native(link.from).type == CU_GRAPH_NODE_TYPE_KERNEL;
      if (special) native(link.from).programmatic = native(index).programmatic = true;
      edges_.push_back(edge_data(special ? link.kind : EdgeKind::full));
      if (const std::uint32_t scope = layout_.items[index].scope;
          scope != 0 && special && link.kind == EdgeKind::launch_completion) {
        std::vector<CUgraphNode>& kernels = only_launched_[scope];
        if (std::ranges::count(kernels, handles_[link.from]) == 0) kernels.push_back(handles_[link.from]);
      }
      all_full = all_full && !special;
      after_a_launch = after_a_launch || edges_.back().from_port == CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER;
    }
    if (after_a_launch) follow_only_kernels(layout_.items[index].scope);
    CUgraph scope = scopes_[layout_.items[index].scope];
    if (all_full && params.type == CU_GRAPH_NODE_TYPE_KERNEL) {
      // `cuGraphAddKernelNode` is faster than `cuGraphAddNode`.
      const auto launch = std::bit_cast<CUDA_KERNEL_NODE_PARAMS>(params.kernel);
      cu::GraphAddKernelNode(&handles_[index], scope, dependencies_.data(), dependencies_.size(), &launch);
    } else {
      cu::GraphAddNode(&handles_[index], scope, dependencies_.data(), all_full ? nullptr : edges_.data(),
                       dependencies_.size(), &params);
    }
    ++result_.driver_calls;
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
    const int device = device_at(slot.user);
    if (item.role == Role::idle_condition) {
      add(index, conditional(slot.value, CU_GRAPH_COND_TYPE_IF, 1, device));
      return;
    }
    const ContextScope scope{device};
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
    std::vector<int>& devices = result_.conditional_devices;
    if (!std::ranges::binary_search(devices, device))
      devices.insert(std::ranges::lower_bound(devices, device), device);
    return params;
  }

  SymbolTable::Slot& symbol_of(const ExecNode& exec_node) {
    return program_.symbols.slots[program_.symbols.slot_of(*exec_node.op.subject)];
  }

  CUgraphNodeParams& describe(const ExecNode& exec_node, const Work& work, Placement place) {
    if (info(exec_node.op.kind).conditional) {
      return conditional(symbol_of(exec_node).value, conditional_type(exec_node.op.kind),
                         exec_node.body_count, place.device);
    }
    if (info(exec_node.op.kind).toggle == Toggle::never)
      return allocations_.describe(exec_node, place.device);
    return gets_node(exec_node, work) ? params_.describe(work, place)
                                      : params_.blank(CU_GRAPH_NODE_TYPE_EMPTY);
  }

  [[nodiscard]] bool gets_node(const ExecNode& exec_node, const Work& work) const noexcept {
    return (!exec_node.removed() || exec_node.spare) && has_node(work) &&
           (exec_node.active() || options_.keep_disabled);
  }

  /// Adds a feeder with no feeds. `connect_feeder` fills them in once the fed kernel's node exists.
  void add_feeder(std::uint32_t index, int device) {
    if (!options_.uploaded) {
      fail(Errc::unsupported,
           "it is given a value from memory when it starts, which goes wrong without a word in a ",
           "graph that is not uploaded first: use instantiate, or pass the buffer itself");
    }
    result_.has_feeders = true;
    const auto nothing_yet = zeroed<Feeds>();
    native(index).feeder = add(index, params_.kernel(describe_feeder(params_.launch, nothing_yet, device)));
    result_.added[layout_.items[index].scope].back() = none;
  }

  void connect_feeder(NativeNode& node, const Work& work, int device) {
    node.fed = make_device_updatable(node.handle);
    const Feeds feeds = feeds_of(work, node.fed, device);
    cu::GraphKernelNodeSetParams(node.feeder, &describe_feeder(params_.launch, feeds, device));
    result_.driver_calls += 2;
  }

  void check_in_body(const ExecNode& exec_node, std::uint32_t scope) const {
    const int device = device_at(scope_owners_[scope]);
    if (context_for(exec_node.op, device_of(exec_node, options_.device)) == context_of(device)) return;
    fail(Errc::unsupported, "it runs on another device or in a green context, and ",
         program_.label(scope_owners_[scope]), " can hold only work for all of device ", device,
         ": move it out");
  }

  /// Copies the decisions of the lowering passes from the item to its `NativeNode`.
  NativeNode& start_node(std::uint32_t index) {
    const Layout::Item& item = layout_.items[index];
    NativeNode& node = native(index);
    node.form = item.form;
    node.in_body = item.scope != 0;
    node.near_constants = item.near_constants;
    node.trigger = item.holds_back ? Trigger::at_end : Trigger::early;
    if (item.starts_early) node.waits_for = layout_.items[layout_.dag.preds(index)[0].from].subject;
    if (item.signals) result_.signaller = item.subject;
    return node;
  }

  void add_transfer_kernel(std::uint32_t index, const Work& work) {
    NativeNode& node = start_node(index);
    node.type = CU_GRAPH_NODE_TYPE_KERNEL;
    node.handle = add(index, params_.transfer_kernel(transfer_operands(work, options_.device),
                                                     options_.device, node.trigger));
    result_.driver_calls += set_priority(node.handle, transfer_priority());
  }

  void add_exec_node(std::uint32_t index) {
    const Layout::Item& item = layout_.items[index];
    const ExecNode& exec_node = program_.nodes[item.subject];
    const Placement place{device_of(exec_node, options_.device), item.scope != 0};
    std::optional<ContextScope> elsewhere;
    if (CUcontext context = context_for(exec_node.op, place.device); context != context_)
      elsewhere.emplace(context);
    if (place.in_body) check_in_body(exec_node, item.scope);

    const Work work = program_.work(item.subject, scratch_);
    if (item.form == Layout::Form::transfer_kernel) return add_transfer_kernel(index, work);
    NativeNode& node = start_node(index);
    node.reads_memory =
        exec_node.op.kind == NodeKind::kernel && (has_feeds(exec_node.op) || reads_own_count(work));
    if (node.reads_memory && gets_node(exec_node, work) && needs_feeder(work))
      add_feeder(index, place.device);
    CUgraphNodeParams& params = describe(exec_node, work, place);
    node.type = params.type;
    if (exec_node.op.kind == NodeKind::copy && node.type != CU_GRAPH_NODE_TYPE_EMPTY)
      node.staging = params_.staging();
    if (node.trigger == Trigger::at_end && node.type == CU_GRAPH_NODE_TYPE_KERNEL)
      params_.kernel(
          params_.launch.describe(as<Function>(exec_node.op.subject).on(place.device), work, node.trigger));
    if (node.staging == Staging::before) node.host_part = add(index, params_.host_part());
    node.handle = add(index, params);
    if (node.staging == Staging::after) node.host_part = add(index, params_.host_part());
    if (node.type == CU_GRAPH_NODE_TYPE_HOST) node.host_part = node.handle;

    if (node.type == CU_GRAPH_NODE_TYPE_KERNEL && exec_node.op.kind == NodeKind::kernel) {
      if (!elsewhere) note_function(node, as<Function>(exec_node.op.subject).on(place.device), work);
      node.cooperative = config_of(work).cooperative;
      node.required_cluster = as<Function>(exec_node.op.subject).on(place.device).required_cluster;
      const std::size_t attributes = write_attributes(node.handle, work, place.device);
      result_.driver_calls += attributes;
      node.ordinary = attributes == 0 && exec_node.active();
      if (node.feeder != nullptr) connect_feeder(node, work, place.device);
    } else if (node.host_part != nullptr) {
      result_.calls[item.subject] = params_.take_call();
    } else if (node.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
      symbol_of(exec_node).value = params.alloc.dptr;
    } else if (node.type == CU_GRAPH_NODE_TYPE_CONDITIONAL) {
      std::copy_n(params.conditional.phGraph_out, exec_node.body_count, &scopes_[item.first_scope]);
      std::fill_n(&scope_owners_[item.first_scope], exec_node.body_count, item.subject);
    }
  }

  Program& program_;
  const LowerOptions& options_;
  NodeParams& params_;
  Layout layout_;
  Lowered result_;
  CUcontext context_ = context_of(options_.device);
  AllocationNodes allocations_{program_, options_.device, params_};
  std::vector<CUgraph> scopes_;
  std::vector<ExecNodeIndex> scope_owners_;
  std::vector<CUgraphNode> handles_;
  // For each conditional body, the kernels that are the source of a launch-completion edge.
  std::map<std::uint32_t, std::vector<CUgraphNode>> only_launched_;
  std::vector<CUgraphNode> dependencies_;
  std::vector<CUgraphEdgeData> edges_;
  std::optional<int> transfer_priority_;
  Bytes scratch_;
};

}  // namespace

Lowered lower(Program& program, const LowerOptions& options, NodeParams& params) {
  return Lowerer{program, options, params}.run();
}

}  // namespace cudag::detail
