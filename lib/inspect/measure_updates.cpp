#include <algorithm>
#include <cudag/measure_updates.hpp>
#include <deque>
#include <limits>

#include "backends/cuda/captured_exec.hpp"
#include "capture/capture_summary.hpp"
#include "driver/context.hpp"
#include "inspect/turns.hpp"
#include "support/fail.hpp"

namespace cudag {
namespace {

using detail::CandidateWay;
using Edit = std::function<void(std::size_t)>;
using Record = std::function<void(Recorder&, std::size_t)>;

/// Names a way of updating by the options in which it differs from the defaults.
template <class Options>
class WayName {
 public:
  WayName(std::string start, const Options& options) : name_{std::move(start)}, options_{options} {}

  template <class Value>
  WayName& with(const char* field, Value Options::* member) {
    const Value value = options_.*member;
    if (value == Options{}.*member) return *this;
    name_ += name_.find(' ') == std::string::npos ? " with " : ", ";
    if constexpr (std::is_same_v<Value, bool>) {
      name_ += text(field, value ? "" : " = false");
    } else if constexpr (std::is_same_v<Value, Reshaping>) {
      name_ += text(field, " = ", value == Reshaping::whole ? "whole" : "expected");
    } else if constexpr (std::is_same_v<Value, Graphs>) {
      name_ += text(field, " = ", value == Graphs::always ? "always" : "never");
    } else {
      name_ += text(field, " = ", std::optional<std::size_t>{value}.value());
    }
    return *this;
  }

  [[nodiscard]] std::string str() const { return name_; }

 private:
  std::string name_;
  Options options_;
};

std::string name_of(const ExecOptions& options) {
  return WayName{"cudag", options}
      .with("device_patching", &ExecOptions::device_patching)
      .with("cache_size", &ExecOptions::cache_size)
      .with("drop_implied_edges", &ExecOptions::drop_implied_edges)
      .with("programmatic_edges", &ExecOptions::programmatic_edges)
      .with("node_priorities", &ExecOptions::node_priorities)
      .with("upload", &ExecOptions::upload)
      .with("device_launch", &ExecOptions::device_launch)
      .with("refuse_hazards", &ExecOptions::refuse_hazards)
      .with("checked", &ExecOptions::checked)
      .with("reshaping", &ExecOptions::reshaping)
      .with("piece_size", &ExecOptions::piece_size)
      .with("optimize", &ExecOptions::optimize)
      .str();
}

std::string name_of(const RecorderOptions& options) {
  return WayName{"recorder", options}
      .with("device_patching", &RecorderOptions::device_patching)
      .with("cache_size", &RecorderOptions::cache_size)
      .with("checked", &RecorderOptions::checked)
      .with("direct_steps", &RecorderOptions::direct_steps)
      .with("order_by_data", &RecorderOptions::order_by_data)
      .with("pageable_sources", &RecorderOptions::pageable_sources)
      .with("reshaping", &RecorderOptions::reshaping)
      .with("piece_size", &RecorderOptions::piece_size)
      .with("optimize", &RecorderOptions::optimize)
      .with("graphs", &RecorderOptions::graphs)
      .with("cache_bytes", &RecorderOptions::cache_bytes)
      .str();
}

CandidateWay absent(std::string name, const char* reason) {
  return {.way = {std::move(name), {}, {}}, .absence = reason};
}

/// On the host, an entry of `listed` that asks for device patching only repeats the entry that does not.
template <class Options>
bool repeats_on_host(const Stream& stream, Options options, const std::vector<Options>& listed) {
  if (stream.location().is_device() || !std::exchange(options.device_patching, false)) return false;
  return std::ranges::any_of(listed,
                             [&](const Options& other) { return name_of(other) == name_of(options); });
}

constexpr const char* no_patching = "device patching has no effect on the host";

/// The way that keeps one exec and updates it at each step.
class Updating {
 public:
  Updating(const Stream& stream, const ExecOptions& options) : exec_{stream.location(), options} {}

  UpdateReport update(const GraphDef& graph) { return exec_.update(graph); }
  void launch(const Stream& stream) { exec_.launch(stream); }
  void end_turn() const {}

 protected:
  GraphExec exec_;
};

class Instantiating : public Updating {
 public:
  using Updating::Updating;

  UpdateReport update(const GraphDef& graph) {
    exec_ = GraphExec{exec_.location()};
    return {exec_.update(graph).route, 0, 0, {}};
  }
};

/// Builds the driver's graph again at each step, and gives it to `cuGraphExecUpdate`.
class UpdatingWhole {
 public:
  explicit UpdatingWhole(const Stream& stream) : stream_{stream}, device_{stream.location().device()} {}

  UpdateReport update(const GraphDef& graph) {
    if (!graphs_.empty()) stream_.record(graphs_.back().done);
    while (graphs_.size() > 1 && graphs_.front().done.ready()) {
      rethrow_host_error(graphs_.front().native);
      graphs_.pop_front();
    }
    NativeGraph native = graph.to_native(device_);
    const DeviceScope scope{device_.ordinal()};
    summary_.take(native.native_handle(), device_.ordinal());
    if (!summary_.outliving.empty()) fail(Errc::unsupported, "the graph leaves memory allocated");
    if (summary_.obstacle != nullptr)
      fail(Errc::unsupported, "the graph has a loop or a branch, in which the driver may miss a change");
    if (!exec_) {
      exec_.emplace(native.native_handle(), device_.ordinal());
      outline_ = summary_.outline;
    } else if (summary_.outline != outline_) {
      fail(Errc::not_updatable, "the edit changes the graph's topology or a cluster size");
    } else if (!exec_->update(native.native_handle())) {
      fail(Errc::not_updatable, "the driver refuses the edit");
    }
    graphs_.push_back({std::move(native), Event{{.timing = false}}});
    return {Route::whole, 0, 0, {}};
  }

  void launch(const Stream& stream) {
    const DeviceScope scope{device_.ordinal()};
    exec_->launch(stream.native_handle(), {});
  }

  /// The stream knows nothing of what a native graph's callables throw.
  void end_turn() const {
    for (const Launched& launched : graphs_) rethrow_host_error(launched.native);
  }

 private:
  /// A graph owns what its launch uses.
  struct Launched {
    NativeGraph native;
    Event done;
  };

  static void rethrow_host_error(const NativeGraph& native) try {
    native.rethrow_host_error();
  } catch (const Error&) {
    throw detail::JobFailure{std::current_exception()};
  }

  Stream stream_;
  Device device_;
  std::deque<Launched> graphs_;
  std::optional<detail::CapturedExec> exec_;
  detail::CaptureSummary summary_;
  std::vector<std::uint32_t> outline_;
};

/// The graph and the edit that are being measured. This object outlives the ways that are made for it.
struct GraphJob {
  template <class Way, class... Option>
  [[nodiscard]] CandidateWay candidate(std::string name, const Option&... option) const {
    const auto way = std::make_shared<Way>(stream, option...);
    const auto report = std::make_shared<UpdateReport>();
    const auto update = [this, way, report](std::size_t step) {
      try {
        edit(step);
      } catch (const Error&) {
        throw detail::JobFailure{std::current_exception()};
      }
      *report = way->update(graph);
    };
    const auto check = [this, way] {
      way->end_turn();
      if (options.check) options.check();
    };
    return {{std::move(name), update, [this, way] { way->launch(stream); }, check}, report};
  }

  const GraphDef& graph;
  const Stream& stream;
  const Edit& edit;
  const ComparisonOptions& options;
};

CandidateWay recording(std::string name, const Stream& stream, const Record& record,
                       const RecorderOptions& own, const ComparisonOptions& options) {
  const auto recorder = std::make_shared<Recorder>(stream, own);
  const auto report = std::make_shared<UpdateReport>();
  const auto submitted = std::make_shared<std::size_t>();
  const auto submit = [recorder, report, submitted] {
    *report = recorder->submit();
    ++*submitted;
  };
  const auto check = [recorder, submitted, &options] {
    if (recorder->stats().steps != *submitted)
      fail(Errc::bad_argument, "the step calls submit, so an empty one would be timed: leave that call out");
    if (options.check) options.check();
  };
  return {.way = {std::move(name), [&record, recorder](std::size_t step) { record(*recorder, step); }, submit,
                  check},
          .report = report,
          .update_queues = true};
}

}  // namespace

UpdateComparison measure_updates(const GraphDef& graph, const Stream& stream, const Edit& edit,
                                 const ComparisonOptions& options) {
  if (!edit) fail(Errc::bad_argument, "the edit is an empty function");
  const GraphJob job{graph, stream, edit, options};
  std::vector<CandidateWay> candidates;
  for (const ExecOptions& own : options.execs) {
    candidates.push_back(repeats_on_host(stream, own, options.execs)
                             ? absent(name_of(own), no_patching)
                             : job.candidate<Updating>(name_of(own), own));
    candidates.back().exec_options = own;
  }
  if (options.alternatives) {
    constexpr const char* whole = "cuGraphExecUpdate";
    candidates.push_back(stream.location().is_host() ? absent(whole, "the host has no driver graph")
                                                     : job.candidate<UpdatingWhole>(whole));
    candidates.push_back(job.candidate<Instantiating>("instantiating again", ExecOptions{}));
  }
  return detail::take_turns(stream, std::move(candidates), options);
}

UpdateComparison measure_updates(const Stream& stream, const Record& record,
                                 const ComparisonOptions& options) {
  if (!record) fail(Errc::bad_argument, "the step is an empty function");
  std::vector<CandidateWay> candidates;
  for (const RecorderOptions& own : options.recorders) {
    candidates.push_back(repeats_on_host(stream, own, options.recorders)
                             ? absent(name_of(own), no_patching)
                             : recording(name_of(own), stream, record, own, options));
    candidates.back().recorder_options = own;
  }
  if (options.alternatives) {
    constexpr const char* direct = "no graph";
    constexpr RecorderOptions never{.graphs = Graphs::never};
    candidates.push_back(stream.location().is_host() ? absent(direct, "the host runs every step as a graph")
                                                     : recording(direct, stream, record, never, options));
    candidates.back().report = nullptr;
    candidates.back().recorder_options = never;
  }
  return detail::take_turns(stream, std::move(candidates), options);
}

}  // namespace cudag
