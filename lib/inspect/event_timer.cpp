#include <cudag/profile.hpp>

#include "exec/exec.hpp"
#include "graph/live_node.hpp"
#include "graph/symbols.hpp"
#include "inspect/sampling.hpp"
#include "inspect/timers.hpp"

namespace cudag::detail {
namespace {

/// Makes a graph that does what a program does, with an event before and after each exec node.
class TimedCopy {
 public:
  struct Stopwatch {
    ExecNodeIndex exec_node;
    Event start;
    Event end;
  };

  explicit TimedCopy(const Program& program) : program_{program} { graph = copy(program.bodies[0]); }

  GraphPtr graph;
  std::vector<Stopwatch> stopwatches;

 private:
  struct Ends {
    std::uint32_t entry;
    std::uint32_t exit;
  };

  GraphPtr copy(const Body& body) {
    auto result = std::make_shared<Graph>();
    for (std::uint32_t i = 0; i < body.condition_count; ++i) {
      result->add_condition(program_.symbols.slots[body.first_symbol + i].symbol);
    }
    std::vector<Ends> ends(body.dag.size());
    for (const std::uint32_t position : body.dag.order) {
      ends[position] = add(*result, body.first + position);
      for (const Link link : body.dag.preds(position))
        result->connect(ends[link.from].exit, ends[position].entry);
    }
    return result;
  }

  Ends add(Graph& into, ExecNodeIndex index) {
    const ExecNode& exec_node = program_.nodes[index];
    const NodeKind kind = exec_node.op.kind;
    const bool has_own_work = kind != NodeKind::empty && kind != NodeKind::prefetch &&
                              kind != NodeKind::child && kind != NodeKind::record;
    if (!exec_node.active() || !has_own_work || !takes_events(program_.bodies[exec_node.body])) {
      const std::uint32_t slot = add_work(into, exec_node);
      return {slot, slot};
    }
    const Stopwatch stopwatch = stopwatches.emplace_back(index, Event{}, Event{});
    const std::uint32_t entry = add_record(into, stopwatch.start);
    const std::uint32_t work = add_work(into, exec_node);
    const std::uint32_t exit = add_record(into, stopwatch.end);
    into.connect(entry, work);
    into.connect(work, exit);
    return {entry, exit};
  }

  /// Whether the nodes of `body` are timed singly. A task is timed as a whole, and the body of a loop or
  /// branch cannot hold a record node.
  [[nodiscard]] bool takes_events(const Body& body) const {
    if (body.owner == none) return true;
    const ExecNode& owner = program_.nodes[body.owner];
    return owner.op.kind == NodeKind::child && takes_events(program_.bodies[owner.body]);
  }

  static std::uint32_t add_record(Graph& into, const Event& event) {
    return Internals::id(Internals::make<GraphDef>(into.shared_from_this()).record(event)).slot;
  }

  std::uint32_t add_work(Graph& into, const ExecNode& exec_node) {
    if (exec_node.removed()) return into.add(Op{NodeKind::empty}).slot;
    // The program already holds what a task captured.
    Op op = exec_node.op.kind == NodeKind::task || exec_node.op.kind == NodeKind::repeat ? Op{NodeKind::child}
                                                                                         : exec_node.op;
    op.enabled = exec_node.enabled();
    op.device = exec_node.device;
    freeze_params(op);
    std::vector<GraphPtr> bodies;
    bodies.reserve(exec_node.body_count);
    for (std::uint32_t arm = 0; arm < exec_node.body_count; ++arm)
      bodies.push_back(copy(program_.bodies[exec_node.first_body + arm]));
    const std::uint32_t slot = into.add(std::move(op), std::move(bodies)).slot;
    into.edit(slot).name = exec_node.name;
    return slot;
  }

  /// A `Param` may have been set since the last update, and the exec does not run that value yet.
  void freeze_params(Op& op) const {
    for (Binding& binding : op.bindings) {
      if (binding.source->sort() == Resource::Sort::param) {
        binding.source = std::make_shared<ParamState>(program_.value_of(as<ParamState>(binding.source)));
      } else if (binding.source->sort() == Resource::Sort::pack) {
        Op call = as<PackSource>(binding.source).call;
        freeze_params(call);
        binding.source = make_pack_source(std::move(call));
      }
    }
  }

  const Program& program_;
};

}  // namespace

std::vector<ExecNodeRun> time_by_events(const GraphExec& exec, const Stream& stream) {
  Exec& original = Internals::exec(exec);
  const Program& program = *original.updater.program();
  const TimedCopy copy{program};
  GraphExec timed = Internals::make<GraphDef>(copy.graph)
                        .instantiate(original.location, {.node_priorities = original.options.node_priorities,
                                                         .optimize = original.options.optimize});
  original.wait();
  timed.upload(stream);
  const Event origin = stream.record();
  launch_whole_and_wait(timed, stream);

  std::vector<ExecNodeRun> runs;
  runs.reserve(copy.stopwatches.size());
  for (const auto& [exec_node, start, end] : copy.stopwatches) {
    const double from = Microseconds{start.elapsed_since(origin)}.count();
    runs.push_back({exec_node, {from, from + Microseconds{end.elapsed_since(start)}.count()}});
  }
  return runs;
}

}  // namespace cudag::detail
