// Makes each allocation, and each back-end step, of an edit or an update fail in turn.

#include <new>
#include <random>

#include "exec.hpp"
#include "failing_heap.hpp"
#include "graph/internals.hpp"
#include "support/random_graph.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

/// Calls `action` with its first allocation failing, then its second, until it succeeds.
/// `after_failure` checks what each failure left. Gives the number of failures.
template <class Action, class Check>
long fail_each_allocation(const Action& action, const Check& after_failure) {
  for (long allowed = 0;; ++allowed) {
    try {
      allocations_left = allowed;
      action();
      allocations_left = -1;
      return allowed;
    } catch (const std::bad_alloc&) {
      allocations_left = -1;
    }
    INFO("allocation " << allowed);
    after_failure();
  }
}

std::string contents(const GraphDef& g) {
  std::string text;
  for (const Node& node : g.nodes()) {
    text += node.name() + "(";
    for (const Node& next : node.succ()) text += next.name();
    if (node.kind() == NodeKind::kernel)
      text += std::to_string(node.as<KernelNode>().arg<Buffer<unsigned>>(0).size());
    text += ")";
  }
  return text;
}

using Cells = RandomGraph::Cells;
constexpr Cells start{1, 2, 3, 4, 5, 6};

Cells result_of(GraphExec& exec, const RandomGraph& model) {
  model.write(start);
  run(exec);
  return model.read();
}

/// Passes calls on to the real back end, and fails one of them on request.
class FailingBackend final : public detail::Backend {
 public:
  explicit FailingBackend(Backend& real) : real_{real} {}

  /// Steps succeed this many more times, and then `failures` of them fail.
  long steps_left = -1;
  int failures = 0;
  bool refuse = false;

  void step() {
    if (steps_left < 0 || (steps_left > 0 && steps_left-- > 0) || failures-- <= 0) return;
    if (refuse && in_patch_) throw detail::Refusal{"refused on request"};
    throw Error{Errc::driver, "failed on request"};
  }

  void enter(detail::Calls which) override { real_.enter(which); }
  void leave() noexcept override { real_.leave(); }
  detail::GraphPtr capture(const detail::Op& task, int device) override {
    return real_.capture(task, device);
  }
  std::unique_ptr<detail::Instance> instantiate(detail::Program& program) override {
    in_patch_ = false;
    step();
    return std::make_unique<Wrapped>(*this, real_.instantiate(program));
  }
  void launch(detail::Instance* instance, const Stream& stream) override {
    real_.launch(static_cast<Wrapped*>(instance)->real.get(), stream);
  }
  void upload(detail::Instance* instance, const Stream& stream) override {
    real_.upload(static_cast<Wrapped*>(instance)->real.get(), stream);
  }
  void retire(std::unique_ptr<detail::Retired> garbage) noexcept override {
    real_.retire(std::move(garbage));
  }
  [[nodiscard]] bool idle() const noexcept override { return real_.idle(); }
  [[nodiscard]] detail::Slice borrow(const detail::Instance& instance, std::uint32_t slot) const override {
    return real_.borrow(*static_cast<const Wrapped&>(instance).real, slot);
  }
  void wait() const override { real_.wait(); }
  void release(std::uint32_t slot) override { real_.release(slot); }

 private:
  struct Wrapped final : detail::Instance {
    Wrapped(FailingBackend& owner, std::unique_ptr<Instance> instance)
        : backend{owner}, real{std::move(instance)} {}

    Instance& next() {
      backend.in_patch_ = true;
      backend.step();
      return *real;
    }
    void set(detail::StepIndex step, const detail::Work& work, detail::Extent extent) override {
      next().set(step, work, extent);
    }
    void enable(detail::StepIndex step, const detail::Work& work) override { next().enable(step, work); }
    void disable(detail::StepIndex step) override { next().disable(step); }
    void refresh(detail::StepIndex step, const detail::Work& work) override { next().refresh(step, work); }
    void suspend() override { next().suspend(); }

    FailingBackend& backend;
    std::unique_ptr<Instance> real;
  };

  Backend& real_;
  bool in_patch_ = false;
};

}  // namespace

TEST_CASE("an edit that runs out of memory changes nothing") {
  const Buffer<unsigned> out{Host{}, 8};
  const GraphDef g;
  std::vector<Node> n;
  for (const char* name : {"a", "b", "c", "d", "e", "f", "g", "h"}) n.push_back(g.empty().named(name));
  const auto kernel = g.for_each(1, Add{}, out, 1).uses(out, out).named("k");
  const Condition condition = g.condition();
  const std::vector<std::function<void()>> edits{
      [&] { (n[0] | n[1] | n[2] | n[3]) >> n[4] >> Flow{}; },
      [&] { n[4].succ() = {n[5], n[6], n[7]}; },
      [&] { n[4].bypass(); },
      [&] { n[7].pred() ^= {n[0], n[5], kernel}; },
      [&] { kernel.set_arg(0, out.slice(0, 3)); },
      [&] { g.if_else(condition); },
      [&] { g.allocate<int>(4); },
      [&] { g.copy(out, out); },
      [&] { g.host([] {}); },
      [&] { g.embed(g); },
  };
  for (const auto& edit : edits) {
    const std::string before = contents(g);
    CHECK(fail_each_allocation(edit, [&] { REQUIRE(contents(g) == before); }) > 0);
    CHECK(contents(g) != before);
  }
}

TEST_CASE("an update that runs out of memory leaves the exec as it was, and leaks nothing") {
  const auto exercise = [](unsigned seed) {
    std::mt19937 random{seed};
    RandomGraph model{place(), [&random](unsigned n) { return static_cast<unsigned>(random() % n); }, 6};
    GraphExec exec = model.graph().instantiate(place(), {.device_patching = seed % 2 == 0});
    bool intact = true;
    for (int round = 0; round < 12; ++round) {
      const Cells before = result_of(exec, model);
      model.edit();
      model.edit();
      fail_each_allocation([&] { exec.update(model.graph()); },
                           [&] { intact = intact && result_of(exec, model) == before; });
      Cells expected = start;
      model.compute(expected);
      intact = intact && result_of(exec, model) == expected;
    }
    return intact;
  };
  // The first pass makes what the library keeps for good.
  const auto all_seeds = [&] { return exercise(1) && exercise(2) && exercise(3) && exercise(4); };
  REQUIRE(all_seeds());
  Stream{place()}.sync();
  const long before = live_allocations;
  const bool intact = all_seeds();
  const bool freed = eventually([&] { return live_allocations <= before; });
  CHECK(intact);
  CHECK(freed);
}

TEST_CASE("an update whose back end fails at any step leaves the exec as it was") {
  const unsigned seed = GENERATE(range(1U, 7U));
  std::mt19937 random{seed};
  RandomGraph model{place(), [&random](unsigned n) { return static_cast<unsigned>(random() % n); }, 12};
  const GraphExec owner{place()};
  FailingBackend backend{*detail::Internals::exec(owner).backend};
  detail::Updater updater{backend, 2};
  const Stream stream{place()};
  const auto update = [&] {
    updater.update(*detail::Internals::graph(model.graph()), detail::MayInstantiate::yes);
  };
  const auto result = [&] {
    model.write(start);
    const detail::Entered entered{backend};
    backend.launch(updater.repaired(), stream);
    stream.sync();
    return model.read();
  };

  update();
  int failed = 0;
  for (int round = 0; round < 30; ++round) {
    INFO("seed " << seed << ", round " << round);
    const Cells before = result();
    for (int i = 0; i < 3; ++i) model.edit();
    // A second failure hits the undoing, and a refusal sends the update on to the next route.
    backend.refuse = round % 3 == 0;
    for (long allowed = 0;; ++allowed) {
      backend.steps_left = allowed;
      backend.failures = 1 + round % 2;
      try {
        update();
        break;
      } catch (const Error&) {
        backend.steps_left = -1;
        ++failed;
      }
      REQUIRE(result() == before);
    }
    backend.steps_left = -1;
    Cells expected = start;
    model.compute(expected);
    REQUIRE(result() == expected);
  }
  CHECK(failed > 0);
}
