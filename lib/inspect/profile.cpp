#include <cudag/profile.hpp>
#include <map>

#include "driver/stream_state.hpp"
#include "exec/exec.hpp"
#include "graph/live_node.hpp"
#include "inspect/sampling.hpp"
#include "inspect/timers.hpp"
#include "support/fail.hpp"
#include "support/wording.hpp"

namespace cudag {
namespace detail {
namespace {

/// Turns the spans of exec nodes into the times of nodes.
class ProfileBuilder {
 public:
  ProfileBuilder(const Program& program, std::vector<ExecNodeRun> runs)
      : program_{program}, spans_(program.nodes.size()), passes_(spans_.size()), critical_(spans_.size()) {
    std::ranges::sort(runs, {}, [](const ExecNodeRun& run) { return run.span.start; });
    std::vector<double> latest_end(program_.nodes.size(), Span{}.end);
    for (auto [exec_node, span] : runs) {
      // In a loop, the wait of a kernel that starts early is taken out of each pass. `settle` does that
      // elsewhere.
      if (const Body& body = program_.body_of(exec_node); body.repeated) {
        for (const Link link : body.dag.preds(exec_node - body.first)) {
          if (link.kind == EdgeKind::full)
            span.start = std::clamp(latest_end[body.first + link.from], span.start, span.end);
        }
      }
      latest_end[exec_node] = span.end;
      spans_[exec_node].include(span);
      for (ExecNodeIndex inner = exec_node; program_.body_of(inner).repeated;
           inner = program_.body_of(inner).owner) {
        std::vector<Span>& passes = passes_[inner];
        if (inner == exec_node || passes.empty() || passes.back().end <= span.start) passes.emplace_back();
        passes.back().include(span);
      }
    }
  }

  void fill(Profile& profile) && {
    const Body& top = program_.bodies[0];
    const Span whole = settle(top, Span{}.end);
    profile.total = Microseconds{whole.length()};
    origin_ = whole.start;
    mark_critical_path(top);
    list(top, 0, profile.nodes);
    profile.kernels = kernel_totals();
  }

 private:
  /// Gives each exec node with bodies the span of its contents, and returns the span of `body`. A kernel that
  /// starts early through programmatic dependent launch only waits until its predecessor has ended, so that
  /// wait is taken out. No exec node of `body` does any work before `ready`.
  Span settle(const Body& body, double ready) {
    Span whole;
    std::vector<double> done(body.dag.size(), ready);
    for (const std::uint32_t position : body.dag.order) {
      for (const Link link : body.dag.preds(position)) {
        if (link.kind == EdgeKind::full && !body.repeated)
          done[position] = std::max(done[position], done[link.from]);
      }
      Span& span = spans_[body.first + position];
      if (!span.empty()) span.start = std::min(span.end, std::max(span.start, done[position]));
      for (const Body& inner : program_.bodies_in(body.first + position))
        span.include(settle(inner, done[position]));
      done[position] = std::max(done[position], span.end);
      whole.include(span);
    }
    return whole;
  }

  void mark_critical_path(const Body& body) {
    if (body.dag.size() == 0) return;
    std::vector<double> longest(body.dag.size());
    std::vector<std::uint32_t> before(body.dag.size(), none);
    for (const std::uint32_t position : body.dag.order) {
      for (const Link link : body.dag.preds(position)) {
        if (longest[link.from] <= longest[position]) continue;
        longest[position] = longest[link.from];
        before[position] = link.from;
      }
      longest[position] += spans_[body.first + position].length();
    }
    auto position = static_cast<std::uint32_t>(std::ranges::max_element(longest) - longest.begin());
    for (; position != none; position = before[position]) {
      const ExecNodeIndex exec_node = body.first + position;
      critical_[exec_node] = true;
      if (program_.nodes[exec_node].op.kind == NodeKind::child)
        mark_critical_path(program_.bodies_in(exec_node)[0]);
    }
  }

  [[nodiscard]] std::string name_of(const Body& body, std::uint32_t position) const {
    const ExecNode& exec_node = program_.nodes[body.first + position];
    if (!exec_node.name.empty()) return exec_node.name;
    const std::string kernel = exec_node.op.kind == NodeKind::kernel ? short_kernel_name(exec_node.op) : "";
    return text(kernel.empty() ? to_string(exec_node.op.kind) : kernel, " #", body.source.ids[position].slot);
  }

  void list(const Body& body, std::size_t depth, std::vector<NodeTime>& nodes) const {
    std::vector<std::uint32_t> positions = body.dag.order;
    std::ranges::sort(positions, {}, [&](std::uint32_t position) {
      return std::pair{spans_[body.first + position].start, body.dag.rank[position]};
    });
    for (const std::uint32_t position : positions) {
      const ExecNodeIndex exec_node = body.first + position;
      const Span& span = spans_[exec_node];
      if (span.empty()) continue;
      const NodeKind kind = program_.nodes[exec_node].op.kind;
      NodeTime time{program_.node_of(exec_node).value_or(Node{}),
                    name_of(body, position),
                    kind,
                    depth,
                    Microseconds{span.start - origin_},
                    {},
                    critical_[exec_node],
                    {}};
      for (const Span& run : runs_of(exec_node)) {
        time.runs.push_back({Microseconds{run.start - origin_}, Microseconds{run.length()}});
        time.duration += time.runs.back().duration;
      }
      nodes.push_back(std::move(time));
      // The bodies of these nodes are captured or unrolled copies, which the user has no handles for.
      if (kind == NodeKind::task || kind == NodeKind::repeat) continue;
      for (const Body& inner : program_.bodies_in(exec_node)) list(inner, depth + 1, nodes);
    }
  }

  [[nodiscard]] std::vector<KernelTime> kernel_totals() const {
    std::map<std::string, KernelTime> by_signature;
    for (ExecNodeIndex exec_node = 0; exec_node < spans_.size(); ++exec_node) {
      const Op& op = program_.nodes[exec_node].op;
      if (op.kind != NodeKind::kernel || spans_[exec_node].empty()) continue;
      KernelTime& kernel = by_signature[as<Routine>(op.subject).name()];
      if (kernel.runs == 0) kernel.name = short_kernel_name(op);
      for (const Span& run : runs_of(exec_node)) {
        ++kernel.runs;
        kernel.duration += Microseconds{run.length()};
      }
    }
    // Overloads share a short name, and so do all lambdas.
    std::map<std::string, std::size_t> namesakes;
    for (const auto& [signature, kernel] : by_signature) ++namesakes[kernel.name];
    std::vector<KernelTime> kernels;
    for (auto& [signature, kernel] : by_signature) {
      if (namesakes[kernel.name] > 1) kernel.name += name_tag(signature);
      if (kernel.name.empty()) kernel.name = "kernels with no known name";
      kernel.signature = signature;
      kernels.push_back(std::move(kernel));
    }
    std::ranges::sort(kernels, [](const KernelTime& a, const KernelTime& b) {
      return std::tie(b.duration, a.name) < std::tie(a.duration, b.name);
    });
    return kernels;
  }

  [[nodiscard]] std::span<const Span> runs_of(ExecNodeIndex exec_node) const {
    return program_.body_of(exec_node).repeated ? std::span{passes_[exec_node]}
                                                : std::span{&spans_[exec_node], 1};
  }

  const Program& program_;
  std::vector<Span> spans_;
  std::vector<std::vector<Span>> passes_;  // In a loop, the times when an exec node or its contents work.
  std::vector<bool> critical_;
  double origin_ = 0;
};

}  // namespace
}  // namespace detail

Profile profile(GraphExec& exec, const Stream& stream) {
  return profile(exec, stream, exec.location().is_host() ? TimeSource::events : TimeSource::cupti);
}

Profile profile(GraphExec& exec, const Stream& stream, TimeSource source) {
  detail::check_stream(stream, exec.location());
  if (exec.empty())
    fail(Errc::bad_argument, "the exec is empty, so there is nothing to profile: update it first");
  detail::check_measurable(stream);
  std::vector<detail::ExecNodeRun> runs = source == TimeSource::cupti ? detail::time_by_cupti(exec, stream)
                                                                      : detail::time_by_events(exec, stream);
  Profile result;
  result.source = source;
  detail::ProfileBuilder{*Internals::exec(exec).updater.program(), std::move(runs)}.fill(result);
  return result;
}

const NodeTime& Profile::at(const Node& node) const {
  const auto found = std::ranges::find(nodes, node, &NodeTime::node);
  if (found != nodes.end() && node != Node{}) return *found;
  fail(Errc::bad_argument, LiveNode{node}.label(),
       " has no time in this profile: it did not run, or this timing does not see such a node");
}

std::vector<NodeTime> Profile::critical_path() const {
  std::vector<NodeTime> path;
  std::ranges::copy_if(nodes, std::back_inserter(path),
                       [](const NodeTime& time) { return time.critical && time.kind != NodeKind::child; });
  return path;
}

}  // namespace cudag
