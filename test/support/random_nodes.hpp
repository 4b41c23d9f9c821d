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
    if (item.source == Source::param) return use(value_);
    if (item.source == Source::sum) return use(value_ + item.value);
    if (item.source != Source::pack) return use(item.value);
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
  NodeMaker(Location where, const CellMemory& memory, const Features& features)
      : where_{where}, memory_{memory}, features_{features}, moving_{cell(0)} {}

  void share(const Shared& shared) const {
    value_.set(shared.value);
    moving_.set(cell(shared.cell));
    cell_.set(shared.cell);
  }

  /// Gives `item` its node, and its bodies with nothing in them.
  void make(const Scope& scope, Item& item) const {
    item.leaf = {};
    item.depth = scope.depth;
    item.node =
        facts(item.kind).effect == Effect::bodies ? make_compound(scope, item) : make_leaf(scope.graph, item);
    if (item.leaf.valid() && (item.kind == Kind::repeat || item.source >= Source::memory))
      set(item, Change::values);
    if (item.leaf.valid()) return;
    item.leaf = item.node;
    // Where it can, a captured node keeps what it was captured with, so that a launch shows that.
    const bool more = item.alternating || item.source >= Source::memory;
    if ((item.kind < Kind::captured || more) && facts(item.kind).settable) set(item, Change::cells_too);
  }

  /// Brings the node of a settable item up to date.
  void set(const Item& item, Change change) const {
    const std::size_t n = item.idle ? 0 : 1;
    if (item.kind == Kind::task) {
      set_arguments(item, change, item.leaf.as<TaskNode>());
    } else if (item.kind == Kind::repeat) {
      set_passes(item, item.leaf.as<RepeatNode>());
    } else if (facts(item.kind).effect == Effect::mix) {
      const auto node = item.leaf.as<KernelNode>();
      set_arguments(item, change, node);
      set_length(item, node);
      if (item.kind == Kind::cluster) set_cluster(item, node);
    } else if (item.kind == Kind::copy && item.alternating) {
      const auto [to, from] = alternate(item);
      item.leaf.as<CopyNode>().set_operands(to.slice(0, n), from.slice(0, n));
    } else if (item.kind == Kind::copy) {
      memory_.with_operand(item.to, n, [&](const auto& to) {
        memory_.with_operand(item.from, n,
                             [&](const auto& from) { item.leaf.as<CopyNode>().set_operands(to, from); });
      });
    } else if (item.kind == Kind::fill) {
      memory_.with_operand(item.to, n, [&](const auto& to) { item.leaf.as<FillNode>().set_dst(to); });
      if (item.gated)
        item.leaf.as<FillNode>().set_dst(
            Buffer<unsigned>::borrow(memory_.address(item.to), 1).slice(0, gate(item)));
      with_value(item, [&](const auto& value) { item.leaf.as<FillNode>().set_value(value); });
    } else if (item.kind == Kind::write_value) {
      item.leaf.as<WriteValueNode>().set_word(cell(item.to));
      with_value(item, [&](const auto& value) { item.leaf.as<WriteValueNode>().set_value(value); });
    } else if (item.kind == Kind::host) {
      with_value(item, [&](const auto& value) {
        item.leaf.as<HostNode>().set_callable(mix_on_host, memory_.address(item.to), value);
      });
    } else if (item.kind == Kind::record) {
      item.leaf.as<RecordNode>().set_event(Event{});
    } else if (item.kind == Kind::prefetch) {
      const auto node = item.leaf.as<PrefetchNode>();
      node.set_range(memory_.managed().slice(0, memory_.managed().size() * (item.value % 3) / 2));
      node.set_destination(item.value % 2 == 0 ? where_ : Location{Host{}});
    }
  }

  /// Gives the child of a scratch item a new body.
  void renew_scratch(Item& item) const {
    const GraphDef g;
    const auto scratch = allocate(g, item.number);
    const KernelNode leaf = g.for_each(1, Mix{}, cell(item.to), scratch, 0U);
    const Node filled = g.copy(scratch, cell(item.from));
    scratch.node() >> filled >> leaf >> g.deallocate(scratch);
    if (features_.repeats && features_.conditionals && features_.nesting && item.number % 5 < 3) {
      const auto other = allocate(g, item.number / 2);
      const unsigned passes = item.value / 2 % 6;
      (filled | other.node()) >> add_hops(g, item, passes, scratch, other) >> leaf >> g.deallocate(other);
      if (passes % 2 == 1) leaf.set_arg(1, other);
    }
    const auto child = item.node.as<ChildNode>();
    child.set_body(g);
    item.leaf = child.body().counterpart(leaf);
    set(item, Change::values);
  }

  /// Whether `set` can give a node of this kind other cells.
  static bool can_move(Kind kind) {
    return facts(kind).effect != Effect::bodies && kind != Kind::scratch && kind != Kind::captured_scratch;
  }

 private:
  [[nodiscard]] const Buffer<unsigned>& cell(unsigned i) const { return memory_.buffer(i); }

  [[nodiscard]] static CaptureOptions options_of(const Item& item) { return {.checked = item.checked}; }

  static LaunchConfig config_of(const Item& item) {
    return {.grid = 4, .block = 32, .cluster = item.cluster, .programmatic = item.number % 2 == 0};
  }

  static void mix_on_host(unsigned* cell, unsigned value) { *cell = *cell * 7 + value; }

  [[nodiscard]] Pack<unsigned> gate(const Item& item) const { return (cell_ + item.value) % 2U; }

  [[nodiscard]] std::pair<BufferView<unsigned>, BufferView<unsigned>> alternate(const Item& item) const {
    return item.loop.as<RepeatNode>().alternate(cell(item.to), cell(item.from));
  }

  /// Leaves a plain length that is right alone, so that a new value can take the shortest route.
  void set_length(const Item& item, const KernelNode& node) const {
    const std::size_t n = item.idle ? 0 : 1;
    if (item.kind == Kind::spanned && item.number % 2 == 1) {
      item.gated ? node.set_count({3, gate(item), 2}) : node.set_count({3, 2, 2});
    } else if (item.kind == Kind::spanned) {
      item.gated ? node.set_count({3, gate(item)}) : node.set_count({3, 2});
    } else if (item.kind == Kind::launch || item.kind == Kind::cooperative) {
      const auto config = [cooperative = item.kind == Kind::cooperative,
                           promises = item.number % 3 != 0](unsigned on) {
        LaunchConfig plain = grid_for(on, 1);
        plain.programmatic = promises;
        return cooperative ? LaunchConfig{.grid = 2 * on, .block = 32, .cooperative = true} : plain;
      };
      if (item.gated) node.set_config(pack(config, gate(item)));
      if (!item.gated && item.varied) node.set_config(config(1));
    } else if (item.kind == Kind::mix) {
      const bool from_memory = features_.value_at && item.number % 4 == 0;
      const Buffer<unsigned>& constants =
          item.number % 8 == 0 ? memory_.named_constants() : memory_.constants();
      if (item.gated) {
        from_memory ? node.set_count(value_at(constants.slice(gate(item), 1))) : node.set_count(gate(item));
      } else if (from_memory) {
        node.set_count(value_at(constants.slice(n, 1)));
      } else if (item.varied || node.count() != n) {
        node.set_count(n);
      }
    }
  }

  void set_passes(const Item& item, const RepeatNode& node) const {
    node.set_options({.unroll = item.loop.valid() ? 1 : 1 + item.value / 400});
    if (item.source == Source::memory) return node.set_count(value_at(memory_.loop_counter(item.depth)));
    if (item.source == Source::index) return node.set_count(item.loop.as<RepeatNode>().index());
    with_value(item, [&](const auto& value) { node.set_count(value % repeat_modulus); });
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
    if (item.source == Source::plain && item.value % 5 == 0) {
      node.set_arg(2, static_cast<double>(item.value));
    } else if (item.source < Source::memory) {
      with_value(item, [&](const auto& value) { node.set_arg(2, value); });
    } else {
      node.set_arg(
          2, item.source == Source::index ? item.loop.as<RepeatNode>().index() : value_at(cell(item.from)));
    }
    if (change == Change::values) return;
    if (item.alternating) {
      const auto [to, from] = alternate(item);
      node.set_arg(0, to);
      return node.set_arg(1, from);
    }
    node.set_arg(0, cell(item.to));
    if (item.moving && item.number % 2 == 0) return node.set_arg(1, memory_.all_plain().slice(cell_, 1));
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
      case Kind::spanned:
        if (item.number % 2 == 1) return g.for_each({3, 2, 2}, SpannedMix3d{}, any, any, 0U);
        return g.for_each({3, 2}, SpannedMix{}, any, any, 0U);
      case Kind::digest:
        return g.for_each(1, Digest{}, cell(digest_cell), memory_.all_plain(), cell(pinned_cell),
                          cell(pooled_cell), cell(managed_cell));
      case Kind::copy:
        return g.copy(any, cell(1));
      case Kind::fill:
        return g.fill(any, 0U);
      case Kind::scratch:
        return make_scratch(g, item);
      case Kind::host:
        return g.host([] {});
      case Kind::record:
        return g.record(Event{});
      case Kind::wait:
        return g.wait(Event{});
      case Kind::write_value:
        return g.write_value(any, 0U);
      case Kind::wait_value:
        return g.wait_value(memory_.constants().slice(0, 1), 0U, WaitUntil::equal);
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
        static_cast<void>(capture(g, item, queue_mix));
        return g.find_all(mix_kernel).back();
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
        return g.join();
    }
  }

  [[nodiscard]] GraphBuffer<unsigned> allocate(const GraphDef& g, unsigned choice) const {
    AllocOptions options{.managed = features_.managed && choice % 4 == 0};
    if (features_.peers && choice % 3 == 0) options.peers = {Device{0}};
    return g.allocate<unsigned>(1, options);
  }

  /// Moves a word to and fro between two graph buffers, by a task where there can be one.
  [[nodiscard]] Node add_hops(const GraphDef& g, const Item& item, unsigned passes,
                              const GraphBuffer<unsigned>& first, const GraphBuffer<unsigned>& second) const {
    const RepeatNode loop = g.repeat(passes, {.unroll = 1 + item.number % 3});
    const auto [from, to] = loop.alternate(first, second);
#ifdef __CUDACC__
    if (where_.is_device() && features_.tasks && item.number % 5 != 0) {
      CaptureOptions options;
      options.checked = features_.checked && item.number % 2 == 0;
      options.remember = item.number % 3;
      loop.body().stream_task(options, queue_hop, to, from);
      return loop;
    }
#endif
    loop.body().for_each(1, Hop{}, to, from);
    return loop;
  }

  Node make_scratch(const GraphDef& g, Item& item) const {
    item.node = g.embed(GraphDef{});
    renew_scratch(item);
    return item.node;
  }

#ifdef __CUDACC__
  template <class Fn>
  Flow capture(const GraphDef& g, const Item& item, Fn fn) const {
    // A captured kernel refuses a cell that is less aligned than the one that it was captured with.
    const Buffer<unsigned> input = moving_.get();
    moving_.set(memory_.all_plain().slice(1, 1));
    const Flow flow = with_arguments(item, [&](const auto& from, const auto& value) {
      if constexpr (requires { passed_on(value); }) {
        return g.capture(options_of(item), fn, cell(item.to), from, passed_on(value));
      } else {
        return g.capture(options_of(item), fn, cell(item.to), from, value);
      }
    });
    moving_.set(input);
    return flow;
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
    } else if (item.kind == Kind::repeat) {
      item.leaf = g.repeat(0);
      g.for_each(1, CountPasses{}, cell(item.from), memory_.loop_counter(scope.depth)) >> item.leaf;
      bodies = {item.leaf.as<RepeatNode>().body()};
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
      if (item.number % 3 == 0) {
        const Buffer<short> word{where_, 1};
        g.for_each(1, SelectWord{}, cell(item.from), word) >> g.set_condition(choice, word) >> branch;
      } else {
        g.for_each(1, Select{}, cell(item.from), choice) >> branch;
      }
    }
    for (const GraphDef& body : bodies)
      item.bodies.push_back({body,
                             {},
                             scope.depth + 1,
                             scope.conditional || item.kind != Kind::child,
                             item.kind == Kind::repeat ? item.leaf : scope.loop});
    return child;
  }

  Location where_;
  const CellMemory& memory_;
  Features features_;
  Param<unsigned> value_{Shared{}.value};
  Param<unsigned> cell_{Shared{}.cell};
  Param<Buffer<unsigned>> moving_;
};

}  // namespace cudag::test::randomized
