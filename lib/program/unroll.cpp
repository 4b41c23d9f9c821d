#include "program/unroll.hpp"

#include <cudag/graph_def.hpp>
#include <unordered_set>

#include "graph/kind.hpp"
#include "graph/views.hpp"
#include "kernels/builtins.hpp"
#include "kernels/function.hpp"
#include "kinds/fields.hpp"
#include "kinds/repeat.hpp"
#include "support/fail.hpp"

namespace cudag::detail {
namespace {

class CountPasses final : public Function {
 public:
  CountPasses() {
    parameters = Signature<PassCount>::parameters;
    host = [](const Work& work) {
      count_passes(detail::load<PassCount>(work.fields + launch_fields_bytes),
                   [](std::uint64_t handle, unsigned go) {
                     detail::load<ConditionHandle>(reinterpret_cast<const std::byte*>(&handle)).set(go);
                   });
    };
  }
  [[nodiscard]] std::string name() const override { return "count_passes"; }

 private:
  [[nodiscard]] CUfunction find(int device) const override { return builtins_on(device).count_passes; }
};

/// Appends nodes to a graph, each after the one before.
struct Sequence {
  NodeId add(Op&& op, std::vector<GraphPtr> bodies = {}) {
    const NodeId node = graph->add(std::move(op), std::move(bodies));
    if (last != none) graph->connect(last, node.slot);
    last = node.slot;
    return node;
  }

  GraphPtr graph = std::make_shared<Graph>();
  std::uint32_t last = none;
};

class Unroller {
 public:
  explicit Unroller(const NodeRecord& record) : op_{record.op}, body_{*record.bodies()[0]} {
    measure_levels(body_, Op::inherited_device);
    plan();
  }

  GraphPtr run() && {
    // As in any loop, what the body allocates is allocated once, and keeps its contents from pass to pass.
    for (Op& op : allocations_) top_.add(std::move(op));
    const bool counts = !widths_.empty() || indices_ > 0;
    if (counts) start_counting();
    for (std::size_t i = 0; i < widths_.size(); ++i) {
      Sequence loop;
      add_passes(loop, widths_[i]);
      // The counter rewrites the indices, and has no other reason to wait for the passes.
      if (!indexed_ && widths_[i] > 2) loop.last = none;
      loop.add(counter(widths_[i]));
      Op op{NodeKind::while_loop};
      op.subject = conditions_[i];
      const NodeId node = top_.add(std::move(op), {loop.graph});
      as<ConditionSymbol>(conditions_[i]).controlled = {top_.graph, node};
    }
    add_passes(top_, last_passes_);
    if (counts) frees_.emplace_back(NodeKind::free).subject = state_;
    for (Op& op : frees_) top_.add(std::move(op));
    return top_.graph;
  }

 private:
  void measure_levels(const Graph& graph, std::int16_t device) {
    check_ready(graph);
    graphs_.insert(graph.id());
    graph.for_each_node([&](std::uint32_t slot, const NodeRecord& record) {
      const Op& op = record.op;
      const std::int16_t own = op.device == Op::inherited_device ? device : op.device;
      if (op.kind == NodeKind::alloc) allocations_.emplace_back(op).device = own;
      if (op.kind == NodeKind::free) frees_.emplace_back(op).device = own;
      if (info(op.kind).conditional && !graphs_.contains(as<ConditionSymbol>(op.subject).maker))
        steered_from_outside_ = graph.label(slot);
      for_each_binding(op, [&](const Binding& binding) {
        if (binding.source == op_.subject)
          (binding.form == Binding::Form::value ? alternates_ : indexed_) = true;
      });
      for (const GraphPtr& body : record.bodies()) measure_levels(*body, own);
    });
  }

  static std::size_t unrolled_size(const Graph& graph) {
    std::size_t size = graph.nodes().size;
    graph.for_each_node([&](std::uint32_t, const NodeRecord& record) {
      for (const GraphPtr& body : record.bodies())
        size += record.op.kind == NodeKind::repeat ? Unroller{record}.size_ : unrolled_size(*body);
    });
    return size;
  }

  void plan() {
    auto [count, width] = load<RepeatFields>(op_.fields.data());
    const bool known = count_binding() == nullptr;
    // A condition serves one node, so its node cannot be copied.
    const bool once = !steered_from_outside_.empty();
    if (once && alternates_) {
      fail(Errc::unsupported, "its body alternates between buffers, and the condition of ",
           steered_from_outside_, " was made outside it: make that condition in the body");
    }
    if (once) width = 1;
    // Each stage then starts at an even pass.
    if (alternates_) width += width % 2;
    if (!known) {
      widths_.push_back(width);
      if (alternates_ && width > 2) widths_.push_back(2);
      if (width > 1) widths_.push_back(1);
    } else if (count >= 2 * width || once) {
      widths_.push_back(width);
      last_passes_ = count % width;
    } else {
      last_passes_ = count;
    }
    if (indexed_) indices_ = std::max(width, last_passes_);
    std::size_t copies = last_passes_;
    for (const std::size_t passes : widths_) copies += passes;
    const std::size_t each = unrolled_size(body_);
    size_ = copies * (each + 1);
    if (size_ > max_embedded_nodes) {
      fail(Errc::unsupported, copies, " copies of its body of ", each, " nodes would pass the limit of ",
           max_embedded_nodes, ": unroll less");
    }
  }

  [[nodiscard]] const Binding* count_binding() const noexcept {
    const auto* found = std::ranges::find(op_.bindings, 0, &Binding::argument);
    return found == op_.bindings.end() ? nullptr : found;
  }

  void start_counting() {
    const auto state = std::make_shared<Allocation>();
    Op allocate{NodeKind::alloc};
    allocate.subject = state_ = state;
    append_field(allocate, index_offset(indices_ + 1));
    state->node = {top_.graph, top_.add(std::move(allocate))};
    for (std::size_t i = 0; i < widths_.size(); ++i) {
      conditions_.push_back(std::make_shared<ConditionSymbol>(top_.graph->id(), i, 0));
      top_.graph->add_condition(conditions_.back());
    }
    top_.add(counter(0));
  }

  static std::size_t index_offset(std::size_t pass) noexcept {
    return sizeof(std::uint64_t) + pass * sizeof(unsigned);
  }

  /// Makes the kernel that counts `done` more passes. With `done` 0, the kernel starts the count.
  [[nodiscard]] Op counter(std::size_t done) const {
    static const auto& routine = *new CountPasses;
    PassCount count{};
    if (done == 0) count.passes = load<RepeatFields>(op_.fields.data()).count;
    count.done = static_cast<unsigned>(done);
    count.indices = static_cast<unsigned>(indices_);
    std::ranges::copy(widths_, count.widths);
    Op op{NodeKind::kernel, launch_fields_bytes + sizeof count};
    op.subject = immortal(routine);
    store(op.fields.data(), LaunchFields{});
    store(&op.fields[launch_fields_bytes], count);
    const auto at = [](std::size_t offset) {
      return Site{launch_fields_bytes + static_cast<std::uint32_t>(offset), 0};
    };
    op.bindings.push_back({state_, 0, index_offset(indices_ + 1), at(offsetof(PassCount, state)).position, 0,
                           Binding::Form::pointer, Access::write});
    if (const Binding* passes = count_binding(); passes != nullptr && done == 0)
      op.bindings.push_back(
          {passes->source, passes->offset, 0, at(offsetof(PassCount, passes)).position, 0, passes->form});
    for (std::size_t i = 0; i < conditions_.size(); ++i)
      bind_value(op, at(offsetof(PassCount, conditions) + i * sizeof(std::uint64_t)), conditions_[i]);
    return op;
  }

  void add_passes(Sequence& sequence, std::size_t passes) const {
    for (std::size_t pass = 0; pass < passes; ++pass) {
      const GraphPtr copy = clone(body_, Allocations::leave_out);
      if (alternates_ || indexed_) fill_in(*copy, pass);
      sequence.add(Op{NodeKind::child}, {copy});
    }
  }

  /// `pass` counts from the start of its stage.
  void fill_in(Graph& graph, std::size_t pass) const {
    graph.for_each_node([&](std::uint32_t slot, const NodeRecord& record) {
      edit_leaves(graph.edit(slot).op, [&](Op& call, Binding& binding) {
        if (binding.source != op_.subject) return false;
        if (binding.form == Binding::Form::value) {
          store(&call.fields[binding.position], std::uint64_t{pass % 2});
          binding.source.reset();
        } else {
          binding.source = state_;
          binding.offset = index_offset(pass);
        }
        return true;
      });
      for (const GraphPtr& body : record.bodies()) fill_in(*body, pass);
    });
  }

  const Op& op_;
  const Graph& body_;

  // The ids of the body and of the graphs inside it that have been seen.
  std::unordered_set<std::uint64_t> graphs_;
  std::vector<Op> allocations_;
  std::vector<Op> frees_;
  std::string steered_from_outside_;  // The label of a node whose condition was made outside the body.
  bool alternates_ = false;
  bool indexed_ = false;

  // The passes in one turn of each loop. A loop goes on while that many passes are left.
  std::vector<std::size_t> widths_;
  std::size_t last_passes_ = 0;  // The passes that follow the loops, if the host knows the count.
  std::size_t indices_ = 0;
  std::size_t size_ = 0;  // In nodes, with the loops inside unrolled too.

  Sequence top_;
  ResourcePtr state_;
  std::vector<ResourcePtr> conditions_;
};

}  // namespace

GraphPtr unroll(const Graph& graph, std::uint32_t slot) {
  return blaming([&] { return graph.label(slot); }, [&] { return Unroller{graph[slot]}.run(); });
}

}  // namespace cudag::detail
