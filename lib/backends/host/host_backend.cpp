#include "backends/backends.hpp"
#include "backends/host/host_run.hpp"
#include "driver/release_thread.hpp"
#include "driver/stream_state.hpp"
#include "graph/kind.hpp"
#include "graph/taken_memory.hpp"
#include "kinds/fields.hpp"
#include "memory/memory.hpp"
#include "support/exit.hpp"
#include "support/fail.hpp"

namespace cudag::detail {
namespace {

/// Copies `work` into an op that refers to the original's resources without owning them.
Op borrowed_op(const Work& work) {
  Op op = bare_op(work);
  if (work.op->subject) op.subject = immortal(*work.op->subject);
  for (const Binding& binding : work.op->bindings) {
    if (binding.form != Binding::Form::object) continue;
    op.bindings.push_back(
        {.source = immortal(*binding.source), .argument = binding.argument, .form = binding.form});
  }
  return op;
}

class HostInstance final : public Instance {
 public:
  HostInstance(Program& program, ImpliedEdges implied, std::size_t& calls)
      : program_{program}, calls_{calls} {
    plan_->layout = lay_out(program, implied);
    plan_->scopes.resize(plan_->layout.scope_count);
    for (std::uint32_t i = 0; i < plan_->layout.items.size(); ++i) {
      const Layout::Item& item = plan_->layout.items[i];
      plan_->scopes[item.scope].push_back(i);
      if (item.role != Layout::Role::exec_node) continue;
      const NodeKind kind = program.nodes[item.subject].op.kind;
      if (kind == NodeKind::record || kind == NodeKind::wait) event_nodes_.push_back(item.subject);
    }
    give_symbols_values(program);
    Bytes scratch;
    exec_nodes_->reserve(program.nodes.size());
    for (ExecNodeIndex index = 0; index < program.nodes.size(); ++index) {
      const ExecNode& exec_node = program.nodes[index];
      exec_nodes_->push_back(
          {borrowed_op(program.work(index, scratch)), exec_node.active(), exec_node.body_count,
           info(exec_node.op.kind).conditional ? program.symbols.slot_of(*exec_node.op.subject) : none});
    }
    calls_ += plan_->layout.items.size() + 1;
  }

  void set(ExecNodeIndex index, const Work& work, Extent /*extent*/) override {
    refresh(index, work);
    ++calls_;
  }
  void enable(ExecNodeIndex index, const Work& work) override {
    refresh(index, work);
    own(index).active = true;
    ++calls_;
  }
  void disable(ExecNodeIndex index) override {
    own(index).active = false;
    ++calls_;
  }
  void refresh(ExecNodeIndex index, const Work& work) override { own(index).op = borrowed_op(work); }

  std::shared_ptr<HostMark> launch(StreamState& stream, std::shared_ptr<const HostMark> previous) {
    if (fork_count() != 0) check_not_inherited();
    HostRun run;
    run.plan = plan_;
    run.nodes = exec_nodes_;
    run.previous = std::move(previous);
    run.faults = stream.faults;
    // Records and waits take effect now, in order, as they do when CUDA launches a graph.
    std::unordered_map<const Resource*, std::shared_ptr<HostMark>> latest;
    for (const ExecNodeIndex index : event_nodes_) {
      const Op& op = program_.nodes[index].op;
      const auto& event = as<EventState>(op.subject);
      if (op.kind == NodeKind::record) {
        latest[&event] = run.records[index] = std::make_shared<HostMark>();
      } else if (EventPoint& point = run.waits[index] = event.latest(); latest.contains(&event)) {
        point.mark = latest[&event];
      }
    }
    reader_ = stream.queue->push(std::move(run));
    for (const auto& [event, mark] : latest)
      static_cast<const EventState*>(event)->recorded(mark, stream.faults);
    return reader_;
  }

  [[nodiscard]] const std::shared_ptr<HostPlan>& plan() const noexcept { return plan_; }
  [[nodiscard]] const Program& program() const noexcept { return program_; }

 private:
  void check_not_inherited() const {
    const auto check = [this](ExecNodeIndex index, const Resource* memory) {
      if (memory == nullptr || memory->sort() != Resource::Sort::memory) return;
      blaming([&] { return program_.label(index); },
              [&] { refuse_if_inherited(static_cast<const Memory&>(*memory)); });
    };
    for (ExecNodeIndex index = 0; index < program_.nodes.size(); ++index) {
      if (!program_.nodes[index].active()) continue;
      for_each_binding(program_.nodes[index].op, [&](const Binding& binding) {
        if (binding.argument == Binding::no_argument) return;
        const Resource& source = *binding.source;
        if (source.sort() == Resource::Sort::param)
          return check(index, program_.value_of(as<ParamState>(binding.source)).slice.memory.get());
        if (source.sort() == Resource::Sort::allocation)
          return check(index, plan_->allocations[program_.symbols.slot_of(source)].memory.get());
        check(index, &source);
      });
    }
  }

  void give_symbols_values(Program& program) {
    std::vector<SymbolTable::Slot>& slots = program.symbols.slots;
    plan_->defaults.resize(slots.size());
    plan_->conditions.resize(slots.size());
    plan_->allocations.resize(slots.size());
    for (std::size_t i = 0; i < slots.size(); ++i) {
      if (slots[i].maker == none) {
        plan_->defaults[i] = as<ConditionSymbol>(slots[i].symbol).default_value;
        slots[i].value = address(&plan_->conditions[i]);
      } else {
        plan_->allocations[i] =
            blaming([&] { return program.label(slots[i].maker); },
                    [&] { return allocate(Host{}, allocation_bytes(program.nodes[slots[i].maker].op)); });
        slots[i].value = address(plan_->allocations[i].data);
      }
    }
  }

  /// Returns a node's work for editing. All nodes are copied first if a queued launch still reads them.
  HostNodeWork& own(ExecNodeIndex index) {
    if (reader_ && !reader_->passed())
      exec_nodes_ = std::make_shared<std::vector<HostNodeWork>>(*exec_nodes_);
    reader_.reset();
    return (*exec_nodes_)[index];
  }

  const Program& program_;
  std::size_t& calls_;
  std::shared_ptr<HostPlan> plan_ = std::make_shared<HostPlan>();
  std::shared_ptr<std::vector<HostNodeWork>> exec_nodes_ = std::make_shared<std::vector<HostNodeWork>>();
  std::vector<ExecNodeIndex> event_nodes_;
  std::shared_ptr<HostMark> reader_;  // The last launch that was given `exec_nodes_`.
};

class HostBackend final : public Backend {
 public:
  explicit HostBackend(const ExecOptions& options)
      : implied_{options.drop_implied_edges ? ImpliedEdges::drop : ImpliedEdges::keep} {
    if (options.device_launch)
      fail(Errc::unsupported, "an exec on the host cannot be launched from a device");
  }

  void check(const Op& op, int device) const override {
    if (device != Op::inherited_device)
      fail(Errc::unsupported, "it is placed on device ", device, ", and the exec is on the host");
    if (op.kind == NodeKind::kernel && as<KernelRoutine>(op.subject).host == nullptr) {
      fail(Errc::unsupported, "its kernel has no host form: use for_each, or instantiate on a device");
    }
    if (info(op.kind).operands > 0 && op.kind != NodeKind::prefetch && !op.subject) refuse_captured();
    for_each_taken_memory(op, [](const Memory& memory) {
      if (memory.type == Memory::Type::device) {
        fail(Errc::unsupported, "it takes a buffer on ", to_string(memory.location),
             ", which the host cannot reach");
      }
    });
  }

  GraphPtr capture(const Op& /*task*/, int /*device*/) override { refuse_captured(); }

  std::unique_ptr<Instance> instantiate(Program& program) override {
    return std::make_unique<HostInstance>(program, implied_, calls);
  }

  void launch(Instance* instance, const Stream& stream) override {
    if (instance == nullptr) return;
    auto& host = static_cast<HostInstance&>(*instance);
    std::vector<bool> taken(host.program().symbols.slots.size());
    last_ = host.launch(*Internals::state(stream), last_);
    faults_ = Internals::state(stream)->faults;
    launched_ = host.plan();
    taken_ = std::move(taken);
  }

  void upload(Instance* /*instance*/, const Stream& /*stream*/) override {}

  void retire(std::unique_ptr<Retired> garbage) noexcept override {
    garbage->fence = last_;
    detail::retire(std::move(garbage));
  }

  [[nodiscard]] LastLaunch last_launch(const Stream& stream) const noexcept override {
    return {last_, Internals::state(stream)->faults, true};
  }

  [[nodiscard]] bool idle() const noexcept override { return !last_ || last_->passed(); }

  [[nodiscard]] Slice borrow(const Instance& instance, std::uint32_t slot) const override {
    const auto& plan = static_cast<const HostInstance&>(instance).plan();
    return plan == launched_.lock() && !taken_[slot] ? plan->allocations[slot] : Slice{};
  }

  void wait() const override {
    if (last_) last_->wait();
  }

  void wait_for_results() override {
    if (on_queue_thread() && !idle()) fail(Errc::unsupported, "a host callable cannot wait for a launch");
    wait();
  }

  void rethrow_host_error() override {
    if (faults_) faults_->rethrow();
  }

  void release(std::uint32_t slot) override { taken_[slot] = true; }

 private:
  [[noreturn]] static void refuse_captured() {
    fail(Errc::unsupported, "captured work has no host form: instantiate on a device");
  }

  ImpliedEdges implied_;
  std::shared_ptr<const HostMark> last_;
  std::shared_ptr<FaultBox> faults_;  // Belongs to the stream of the last launch.
  std::weak_ptr<HostPlan> launched_;
  std::vector<bool> taken_;
};

}  // namespace

std::unique_ptr<Backend> make_host_backend(const ExecOptions& options) {
  return std::make_unique<HostBackend>(options);
}

}  // namespace cudag::detail
