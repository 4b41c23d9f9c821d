#pragma once

#include "support/functors.hpp"
#include "support/test.hpp"

namespace cudag::test {

/// A chain of nodes that append the digits 1, 2, 3 and so on to one number.
struct Chain {
  explicit Chain(unsigned length, const ExecOptions& options = {}) : exec{place(), options} {
    for (unsigned i = 0; i < length; ++i) extend(i % 9 + 1);
    exec.update(graph);
  }

  KernelNode extend(unsigned digit) {
    const auto node =
        graph.for_each(1, Append{}, out, digit).named(std::string{"n"}.append(std::to_string(nodes.size())));
    if (!nodes.empty()) nodes.back() >> node;
    return nodes.emplace_back(node);
  }

  unsigned result() {
    out.assign({0U});
    run(exec);
    return first_of(out);
  }

  /// Updates from `from`, checks the route, and runs.
  unsigned after(Route route, const GraphDef& from) {
    report = exec.update(from);
    INFO(report.reason);
    CHECK(to_string(report.route) == to_string(route));
    return result();
  }
  unsigned after(Route route) { return after(route, graph); }

  Buffer<unsigned> out = filled(1, 0U);
  GraphDef graph;
  std::vector<KernelNode> nodes;
  GraphExec exec;
  UpdateReport report;
};

}  // namespace cudag::test
