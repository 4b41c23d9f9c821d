#pragma once

#include "support/random_memory.hpp"

namespace cudag::test::randomized {

/// How much of an item a change covers. A new plain value alone is what takes the shortest route.
enum class Change : unsigned char { values, cells_too };

/// Makes and sets the nodes that items describe.
class NodeMaker {
  // These come first, since their types must be deduced before they are used.
  template <class F>
  auto with_value(const Item& item, const F& use) const {
    if (item.source == Source::plain) return use(item.value);
    if (item.source == Source::param) return use(value_);
    return use(pack([](unsigned a, unsigned b) { return a ^ b; }, value_, item.value));
  }

  template <class F>
  auto with_input(const Item& item, const F& use) const {
    return item.moving ? use(moving_) : use(cell(item.from));
  }

  /// Calls `use` with the input and the value.
  template <class F>
  auto with_arguments(const Item& item, const F& use) const {
    return with_input(item, [&](const auto& from) {
      return with_value(item, [&](const auto& value) { return use(from, value); });
    });
  }

 public:
  NodeMaker(Location where, const CellMemory& memory) : where_{where}, memory_{memory}, moving_{cell(0)} {}

  void share(const Shared& shared) const {
    value_.set(shared.value);
    moving_.set(cell(shared.cell));
  }

  /// Gives `item` its node, and its bodies with nothing in them.
  void make(const Scope& scope, Item& item) const {
    item.leaf = {};
    item.node =
        facts(item.kind).effect == Effect::bodies ? make_compound(scope, item) : make_leaf(scope.graph, item);
    if (item.leaf.valid()) return;
    item.leaf = item.node;
    // A captured node keeps what it was captured with, so that a launch shows that.
    if (item.kind < Kind::captured && facts(item.kind).settable) set(item, Change::cells_too);
  }

  /// Brings the node of a settable item up to date.
  void set(const Item& item, Change change) const {
    const std::size_t n = item.idle ? 0 : 1;
    if (item.kind == Kind::task) {
      set_arguments(item, change, item.leaf.as<TaskNode>());
    } else if (facts(item.kind).effect == Effect::mix) {
      const auto node = item.leaf.as<KernelNode>();
      set_arguments(item, change, node);
      if (item.kind == Kind::mix && node.count() != n) node.set_count(n);
      if (item.kind == Kind::cluster) set_cluster(item, node);
    } else if (item.kind == Kind::copy) {
      memory_.with_operand(item.to, n, [&](const auto& to) {
        memory_.with_operand(item.from, n,
                             [&](const auto& from) { item.leaf.as<CopyNode>().set_operands(to, from); });
      });
    } else if (item.kind == Kind::fill) {
      memory_.with_operand(item.to, n, [&](const auto& to) { item.leaf.as<FillNode>().set_dst(to); });
      with_value(item, [&](const auto& value) { item.leaf.as<FillNode>().set_value(value); });
    } else if (item.kind == Kind::write_value) {
      item.leaf.as<WriteValueNode>().set_word(cell(item.to));
      with_value(item, [&](const auto& value) { item.leaf.as<WriteValueNode>().set_value(value); });
    } else if (item.kind == Kind::host) {
      item.leaf.as<HostNode>().set_callable(
          [cell = memory_.on_host(item.to), value = item.value] { *cell = *cell * 7 + value; });
    } else if (item.kind == Kind::record) {
      item.leaf.as<RecordNode>().set_event(Event{});
    } else if (item.kind == Kind::prefetch) {
      const auto node = item.leaf.as<PrefetchNode>();
      node.set_range(memory_.managed().slice(0, memory_.managed().size() * (item.value % 3) / 2));
      node.set_destination(item.value % 2 == 0 ? where_ : Location{Host{}});
    }
  }

  /// Whether `set` can give a node of this kind other cells.
  static bool can_move(Kind kind) {
    return facts(kind).effect != Effect::bodies && kind != Kind::scratch && kind != Kind::captured_scratch;
  }

 private:
  [[nodiscard]] const Buffer<unsigned>& cell(unsigned i) const { return memory_.buffer(i); }

  [[nodiscard]] static CaptureOptions options_of(const Item& item) { return {.checked = item.checked}; }

  static LaunchConfig config_of(const Item& item) {
    return {.grid = 4, .block = 32, .cluster = item.cluster};
  }

  /// Sets the size by either route, and a carveout that goes with it.
  static void set_cluster(const Item& item, const KernelNode& node) {
    cudaLaunchAttribute attribute{};
    attribute.id = cudaLaunchAttributeClusterDimension;
    attribute.val.clusterDim = {item.cluster, 1, 1};
    item.value % 2 == 0 ? node.set_config(config_of(item)) : node.set_attribute(attribute);
    attribute.id = cudaLaunchAttributePreferredSharedMemoryCarveout;
    attribute.val.sharedMemCarveout = item.cluster == 2 ? 50 : 0;
    node.set_attribute(attribute);
  }

  template <class Handle>
  void set_arguments(const Item& item, Change change, const Handle& node) const {
    with_value(item, [&](const auto& value) { node.set_arg(2, value); });
    if (change == Change::values) return;
    node.set_arg(0, cell(item.to));
    with_input(item, [&](const auto& from) { node.set_arg(1, from); });
  }

  Node make_leaf(const GraphDef& g, Item& item) const {
    const Buffer<unsigned>& any = cell(0);
    switch (item.kind) {
      case Kind::mix:
        return g.for_each(1, Mix{}, any, any, 0U);
      case Kind::wide:
        return with_arguments(item, [&](const auto& from, const auto& value) {
          return g.for_each(1, WideMix{}, cell(item.to), from, value);
        });
      case Kind::digest:
        return g.for_each(1, Digest{}, cell(digest_cell), memory_.all_plain(), cell(pinned_cell),
                          cell(pooled_cell), cell(managed_cell));
      case Kind::copy:
        return g.copy(any, cell(1));
      case Kind::fill:
        return g.fill(any, 0U);
      case Kind::scratch:
        return make_scratch(g.embed(GraphDef{}), item);
      case Kind::host:
        return g.host([] {});
      case Kind::record:
        return g.record(Event{});
      case Kind::wait:
        return g.wait(Event{});
      case Kind::write_value:
        return g.write_value(any, 0U);
      case Kind::wait_value:
        return g.wait_value(memory_.zero(), 0U, WaitUntil::equal);
      case Kind::prefetch:
        return g.prefetch(memory_.managed(), Host{});
#ifdef __CUDACC__
      case Kind::launch:
        return g.launch({}, mix_kernel, any, any, 0U);
      case Kind::cooperative:
        return g.launch({.grid = 2, .block = 32, .cooperative = true}, cooperative_kernel, any, any, 0U);
      case Kind::cluster:
        return g.launch(config_of(item), cluster_kernel, any, any, 0U);
      case Kind::compiled_cluster:
        return g.launch({.grid = 4, .block = 32}, compiled_cluster_kernel, any, any, 0U);
      case Kind::task:
        return g.stream_task(options_of(item), queue_mix, any, any, 0U);
      case Kind::captured:
        return capture(g, item, queue_mix).nodes().front();
      case Kind::captured_wide:
        return capture(g, item, queue_wide).nodes().front();
      case Kind::captured_copy:
        return with_input(item,
                          [&](const auto& from) {
                            return g.capture(options_of(item), queue_copy, cell(item.to), from);
                          })
            .nodes()
            .front();
      case Kind::captured_scratch:
        return capture_scratch(g.embed(GraphDef{}), item);
      case Kind::to_array:
        return g.capture(options_of(item), queue_to_array, memory_.array(), cell(item.from)).nodes().front();
      case Kind::from_array:
        return g.capture(options_of(item), queue_from_array, cell(item.to), memory_.array()).nodes().front();
#endif
      default:
        return g.empty();
    }
  }

  Node make_scratch(const ChildNode& child, Item& item) const {
    const GraphDef g = child.body();
    const auto scratch = g.allocate<unsigned>(1);
    item.leaf = g.for_each(1, Mix{}, cell(item.to), scratch, 0U);
    scratch.node() >> g.copy(scratch, cell(item.from)) >> item.leaf >> g.deallocate(scratch);
    set(item, Change::values);
    return child;
  }

#ifdef __CUDACC__
  template <class Fn>
  Flow capture(const GraphDef& g, const Item& item, Fn fn) const {
    return with_arguments(item, [&](const auto& from, const auto& value) {
      return g.capture(options_of(item), fn, cell(item.to), from, value);
    });
  }

  Node capture_scratch(const ChildNode& child, Item& item) const {
    for (const Node& node : capture(child.body(), item, queue_mix_through_scratch).nodes()) {
      if (node.kind() == NodeKind::kernel && node.as<KernelNode>().arg_count() == 3) item.leaf = node;
    }
    return child;
  }
#endif

  /// A child that holds bodies, with whatever steers them. No edit reaches what ends a loop.
  Node make_compound(const Scope& scope, Item& item) const {
    const ChildNode child = scope.graph.embed(GraphDef{});
    const GraphDef g = child.body();
    std::vector<GraphDef> bodies;
    if (item.kind == Kind::child) {
      bodies = {g};
    } else if (item.kind == Kind::loop) {
      const Buffer<unsigned> count = memory_.loop_counter(scope.depth);
      const Condition again = g.condition(1);
      const WhileNode loop = g.while_loop(again);
      const ChildNode pass = loop.body().embed(GraphDef{});
      g.fill(count, 0U) >> loop;
      pass >> loop.body().for_each(1, CountTo{}, count, unsigned{loop_passes}, again);
      bodies = {pass.body()};
    } else {
      const Condition choice = g.condition();
      Node branch;
      if (item.kind == Kind::switch_on) {
        const SwitchNode node = g.switch_on(choice, 2);
        bodies = {node.branch(0), node.branch(1)};
        branch = node;
      } else {
        const IfNode node = item.kind == Kind::if_else ? g.if_else(choice) : g.if_then(choice);
        bodies = {node.then_body()};
        if (node.has_else()) bodies.push_back(node.else_body());
        branch = node;
      }
      g.for_each(1, Select{}, cell(item.from), choice) >> branch;
    }
    for (const GraphDef& body : bodies)
      item.bodies.push_back({body, {}, scope.depth + 1, scope.conditional || item.kind != Kind::child});
    return child;
  }

  Location where_;
  const CellMemory& memory_;
  Param<unsigned> value_{Shared{}.value};
  Param<Buffer<unsigned>> moving_;
};

}  // namespace cudag::test::randomized
