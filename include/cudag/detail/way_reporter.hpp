#pragma once

#include <benchmark/benchmark.h>

#include <algorithm>
#include <cmath>
#include <ostream>

namespace cudag::detail {

/// Prints each result of `register_updates` as one console row for each way, followed by the advice. Google
/// Benchmark fixes its list of benchmarks before any runs, while the ways are known only afterwards.
class WayReporter final : public benchmark::BenchmarkReporter {
 public:
  explicit WayReporter(benchmark::BenchmarkReporter& console) : console_{console} {}

  bool ReportContext(const Context& context) override {
    Context wider = context;
    wider.name_field_width += 8;  // A way's name replaces "iterations:1/manual_time", and can be longer.
    return console_.ReportContext(wider);
  }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      const std::vector<Run> rows = rows_of(run);
      console_.ReportRuns(rows.empty() ? std::vector<Run>{run} : rows);
      if (!rows.empty() && run.run_type == Run::RT_Iteration) print_advice(run.report_label);
    }
  }

  void Finalize() override { console_.Finalize(); }

 private:
  /// The way whose time `run` shows comes first. Empty if `run` has no ways.
  static std::vector<Run> rows_of(const Run& run) {
    constexpr std::string_view step = ".step";
    std::vector<Run> rows;
    for (const auto& [name, counter] : run.counters) {
      if (!name.ends_with(step)) continue;
      const std::string way = name.substr(0, name.size() - step.size());
      if (!run.counters.contains(way + ".host") || !run.counters.contains(way + ".device")) continue;
      Run& row = rows.emplace_back(run);
      row.run_name.iterations.clear();
      row.run_name.time_type = way;
      row.report_label.clear();
      row.real_accumulated_time = run.aggregate_unit == benchmark::kPercentage
                                      ? counter.value
                                      : counter.value * 1e-6 * static_cast<double>(run.iterations);
      row.cpu_accumulated_time = 0;  // That of `run` is the sum over all ways, set-up included.
      row.counters = {{"host", run.counters.at(way + ".host")}, {"device", run.counters.at(way + ".device")}};
    }
    const auto shown = std::ranges::min_element(rows, {}, [&](const Run& row) {
      return std::abs(row.real_accumulated_time - run.real_accumulated_time);
    });
    if (shown != rows.end()) std::rotate(rows.begin(), shown, shown + 1);
    return rows;
  }

  /// Gives each way that was left out a line of its own.
  void print_advice(std::string_view label) const {
    while (!label.empty()) {
      const std::size_t end = std::min(label.find(". Without "), label.size() - 1) + 1;
      console_.GetOutputStream() << "  " << label.substr(0, end) << '\n';
      label.remove_prefix(std::min(end + 1, label.size()));
    }
  }

  benchmark::BenchmarkReporter& console_;
};

}  // namespace cudag::detail
