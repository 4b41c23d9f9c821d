// Lets the fuzzer choose edits, updates and launches, and checks each launch against a plain reference.

#include <cstdint>
#include <cstdlib>
#include <span>

#include "support/random_graph.hpp"

using namespace cudag;
using namespace cudag::test::randomized;

namespace {

/// Calls on a second graph with any handles at all, dead and foreign ones too. Each may be refused.
class Scratchpad {
 public:
  explicit Scratchpad(Choose choose) : choose_{std::move(choose)} {}

  void call() try {
    const GraphDef g = pick(graphs_);
    const Node a = pick(nodes_);
    const Node b = pick(nodes_);
    const auto buffer = pick(buffers_);
    const std::array<std::function<void()>, 16> calls{
        [&] { nodes_.push_back(g.join()); },
        [&] { nodes_.push_back(g.fill(buffer, 1U)); },
        [&] { nodes_.push_back(g.for_each(choose_(2), test::Add{}, buffer, 1U)); },
        [&] { nodes_.push_back(buffers_.emplace_back(g.allocate<unsigned>(1)).node()); },
        [&] { nodes_.push_back(g.deallocate(buffer)); },
        [&] { conditions_.push_back(g.condition(choose_(3))); },
        [&] { graphs_.push_back(keep(g.if_else(pick(conditions_))).else_body()); },
        [&] {
          if (++copies_ < 6)
            graphs_.push_back(choose_(2) == 0 ? g.clone() : keep(g.embed(pick(graphs_))).body());
        },
        [&] { nodes_.push_back(g.counterpart(a)); },
        [&] { a >> b; },
        [&] { a.succ() = b.pred(); },
        [&] { choose_(2) == 0 ? a.destroy() : a.bypass(); },
        [&] { a.set_enabled(!a.enabled()); },
        [&] { a.named(std::string(choose_(3), 'n')).as<KernelNode>().set_arg(0, buffer); },
        [&] { choose_(2) == 0 ? exec_.update(g) : exec_.update(g, in_place); },
        [&] { exec_.launch(stream_); },
    };
    calls.at(choose_(calls.size()))();
  } catch (const Error& error) {
    if (error.code() == Errc::driver) throw;
  }

 private:
  template <class T>
  T pick(const std::vector<T>& from) {
    return from[choose_(static_cast<unsigned>(from.size()))];
  }
  template <class N>
  N keep(N node) {
    nodes_.push_back(node);
    return node;
  }

  Choose choose_;
  std::vector<GraphDef> graphs_{GraphDef{}};
  std::vector<GraphBuffer<unsigned>> buffers_{graphs_[0].allocate<unsigned>(1)};
  std::vector<Condition> conditions_{graphs_[0].condition()};
  std::vector<Node> nodes_{buffers_[0].node(), Node{}};
  Stream stream_{Host{}};
  GraphExec exec_{Host{}};
  int copies_ = 0;
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  std::span input{data, size};
  const auto choose = [&input](unsigned n) {
    if (input.empty()) return 0U;
    const unsigned byte = input.front();
    input = input.subspan(1);
    return byte % n;
  };
  RandomGraph model{Host{}, choose, choose(8)};
  Scratchpad scratchpad{choose};
  const Stream stream{Host{}};
  std::array<GraphExec, 2> execs{GraphExec{Host{}}, GraphExec{Host{}, {.cache_size = 1}}};
  Cells expected = first_values;
  model.write(expected);
  while (!input.empty()) {
    const unsigned what = choose(12);
    if (what == 11) model.remove_focused();
    if (what == 9 || what == 10) model.toggle_focused();
    if (what == 8) model.set_focused();
    if (what >= 5 && what < 8) scratchpad.call();
    if (what >= 2 && what < 5) model.edit();
    if (what >= 2) continue;
    execs.at(what).update(model.graph());
    execs.at(what).launch(stream);
    stream.sync();
    model.compute(expected);
    if (model.read() != expected) std::abort();
  }
  return 0;
}
