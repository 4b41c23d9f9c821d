#include "lower/passes.hpp"

#include <random>

#include "backends/backends.hpp"
#include "program/flatten.hpp"
#include "support/internals.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::detail;

namespace {

struct Nothing {
  void operator()(std::size_t /*i*/) const {}
};

/// A graph whose nodes' names hold the answers to the passes' questions, one letter for each.
///   a, e, r  a transfer that gains always, with early starts, or with room to run
///   p, o, w  a kernel that is only a predecessor, follows cudag's own kernels, or follows any
///   F, C     the kernel may fill the device, or crowds it
///   R, W     the kernel may read a constant, or write one
class Passes : public LoweringFacts {
 public:
  Node add(const std::string& name) const {
    if (name[0] == 'o' || name[0] == 'p' || name[0] == 'w') return graph.for_each(1, Nothing{}).named(name);
    return graph.fill(Buffer<int>{Host{}, 1}, 0).named(name);
  }

  void chain(std::initializer_list<const char*> names) const {
    std::optional<Node> last;
    for (const char* name : names) {
      const Node node = add(name);
      if (last) *last >> node;
      last = node;
    }
  }

  void run() {
    const auto backend = make_host_backend({});
    TaskBodies tasks{*backend};
    flatten(*Internals::graph(graph), tasks, program_);
    layout = lay_out(program_, ImpliedEdges::keep);
    order_conditionals(program_, layout);
    choose_transfer_kernels(program_, layout, *this);
    choose_signal(layout);
    start_kernels_early(program_, layout, *this);
  }

  /// The names of the items for which `wanted` holds, each followed by a space.
  template <class Wanted>
  [[nodiscard]] std::string names(const Wanted& wanted) const {
    std::string found;
    for (const Layout::Item& item : layout.items) {
      if (std::invoke(wanted, item)) found += program_.nodes[item.subject].name + ' ';
    }
    return found;
  }

  [[nodiscard]] std::string kernels() const {
    return names([](const Layout::Item& item) { return item.form == Layout::Form::transfer_kernel; });
  }

  GraphDef graph;
  Layout layout;

 private:
  [[nodiscard]] bool has(ExecNodeIndex node, char letter) const {
    return program_.nodes[node].name.find(letter) != std::string::npos;
  }

  KernelGain gain_as_kernel(ExecNodeIndex node) override {
    if (has(node, 'a')) return KernelGain::always;
    if (has(node, 'e')) return KernelGain::with_early_starts;
    return has(node, 'r') ? KernelGain::with_room_to_run : KernelGain::never;
  }
  bool transfer_kernels_can_wait() override { return true; }
  EarlyStart early_start(ExecNodeIndex node) override {
    if (has(node, 'o')) return EarlyStart::after_own_kernels;
    return has(node, 'w') ? EarlyStart::after_any_kernel : EarlyStart::as_predecessor;
  }
  bool has_own_trigger(ExecNodeIndex node) override { return has(node, 'o'); }
  bool may_fill_device(ExecNodeIndex node) override { return has(node, 'F'); }
  bool crowds_device(ExecNodeIndex node) override { return has(node, 'C'); }
  bool may_read_constants(ExecNodeIndex node) override { return has(node, 'R'); }
  bool may_write_constants(ExecNodeIndex node) override { return has(node, 'W'); }

  Program program_;
};

}  // namespace

TEST_CASE_METHOD(Passes, "a graph without kernels keeps the copies that take a copy engine") {
  chain({"r", "a", "e", "n"});
  run();
  CHECK(kernels() == "a ");
}

TEST_CASE_METHOD(Passes, "a copy within a device becomes a kernel only among kernels that start early") {
  const bool early = GENERATE(false, true);
  chain({"e", early ? "o" : "p", "r"});
  run();
  CHECK(kernels() == (early ? "e r " : "r "));
}

TEST_CASE_METHOD(Passes, "a copy beside a kernel that fills the device keeps its copy engine") {
  add("r1") >> (add("pF") | add("r2") | add("a")) >> add("r3");
  run();
  CHECK(kernels().find("r2") == std::string::npos);
  CHECK(kernels().size() == std::string{"r1 a r3 "}.size());
}

TEST_CASE_METHOD(Passes, "a copy in a branch is beside whatever the branch is beside") {
  const bool beside = GENERATE(false, true);
  const IfNode branch = graph.if_then(graph.condition());
  branch.then_body().fill(Buffer<int>{Host{}, 1}, 0).named("r");
  const Node full = add("pF");
  if (!beside) full >> branch;
  run();
  CHECK(kernels() == (beside ? "" : "r "));
}

TEST_CASE_METHOD(Passes, "only a last transfer kernel that follows every node signals the host") {
  const Node last = add("a2");
  add("a1") >> add("p") >> last;
  const int extra = GENERATE(0, 1, 2, 3);
  if (extra == 1) last >> graph.join();
  if (extra == 2) add("p2");
  if (extra == 3) last >> add("p2");
  run();
  CHECK(names(&Layout::Item::signals) == (extra < 2 ? "a2 " : ""));
}

TEST_CASE_METHOD(Passes, "a kernel starts early only after one that its promise allows") {
  chain({"p1", "a1", "o1", "p2", "o2", "w1", "n", "w2", "p3", "w3"});
  run();
  CHECK(names(&Layout::Item::starts_early) == "a1 o1 w1 w3 ");
}

TEST_CASE_METHOD(Passes, "no kernel starts early at a fork or a join") {
  add("o1") >> (add("o2") | add("a")) >> add("w");
  run();
  CHECK(names(&Layout::Item::starts_early).empty());
}

TEST_CASE_METHOD(Passes, "cudag's own kernels hold back a successor that would crowd the device") {
  chain({"a", "o1C", "o2C", "p", "wC"});
  run();
  CHECK(names(&Layout::Item::holds_back) == "a o1C ");
}

TEST_CASE_METHOD(Passes, "a kernel that may write a constant keeps its full edges if another may read one") {
  const bool reads = GENERATE(false, true);
  chain({"pW", "a", "w1", reads ? "w2R" : "w2"});
  run();
  CHECK(names(&Layout::Item::starts_early) == (reads ? "w1 w2R " : "a w1 w2 "));
}

TEST_CASE_METHOD(Passes, "two conditional nodes that no edge orders get one") {
  graph.if_then(graph.condition());
  graph.if_then(graph.condition());
  run();
  CHECK(ordered_with_all(layout) == std::vector{true, true});
}

TEST_CASE("an item is ordered with all others just if paths say so", "[random]") {
  std::mt19937 random{1};
  for (int round = 0; round < 2000; ++round) {
    const std::uint32_t count = 1 + random() % 8;
    Layout layout;
    layout.items.resize(count);
    std::vector<unsigned> ancestors(count);
    for (std::uint32_t to = 0; to < count; ++to) {
      for (std::uint32_t from = 0; from < to; ++from) {
        if (random() % 3 == 0) continue;
        const bool full = random() % 8 != 0;
        layout.dag.links.push_back({from, full ? EdgeKind::full : EdgeKind::launch_completion});
        if (full) ancestors[to] |= ancestors[from] | 1U << from;
      }
      layout.dag.close_vertex();
    }
    std::vector<bool> expected(count, true);
    for (std::uint32_t to = 0; to < count; ++to) {
      for (std::uint32_t from = 0; from < to; ++from) {
        if ((ancestors[to] >> from & 1U) == 0) expected[from] = expected[to] = false;
      }
    }
    REQUIRE(ordered_with_all(layout) == expected);
  }
}
