#include <algorithm>
#include <cudag/profile.hpp>
#include <map>
#include <ostream>

#include "inspect/scene.hpp"
#include "inspect/text_table.hpp"
#include "support/fail.hpp"
#include "support/wording.hpp"

namespace cudag {
namespace {

using detail::fixed;
using detail::json_string;

double share(Microseconds part, Microseconds whole) noexcept { return whole.count() > 0 ? part / whole : 0; }

std::string percent(Microseconds part, Microseconds whole) {
  return fixed(100 * share(part, whole), 1) + "%";
}

/// A colour from pale yellow at 0 to a red at 1 on which black is still legible.
std::string heat(double level) {
  constexpr std::array<std::pair<double, double>, 3> channels{{{255, 248}, {250, 118}, {220, 90}}};
  constexpr std::string_view digits = "0123456789abcdef";
  std::string colour = "#";
  for (const auto& [cold, hot] : channels) {
    const auto value = static_cast<std::size_t>(cold + (hot - cold) * std::clamp(level, 0.0, 1.0));
    colour += {digits[value / digits.size()], digits[value % digits.size()]};
  }
  return colour;
}

/// The first track that is idle for `run`, which starts no earlier than those before it.
std::size_t take_track(std::vector<Microseconds>& busy_until, const NodeTime::Run& run) {
  constexpr Microseconds rounding{1e-4};
  auto idle = std::ranges::find_if(busy_until, [&](Microseconds end) { return end <= run.start + rounding; });
  if (idle == busy_until.end()) idle = busy_until.emplace(idle);
  *idle = run.start + run.duration;
  return static_cast<std::size_t>(idle - busy_until.begin());
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const std::vector<KernelTime>& kernels) {
  Microseconds all{};
  for (const KernelTime& kernel : kernels) all += kernel.duration;
  std::vector<detail::TableRow> table{{"  kernel", "runs", "each us", "in all us", "of kernels"}};
  for (const KernelTime& kernel : kernels) {
    const double each = kernel.duration.count() / static_cast<double>(std::max<std::size_t>(kernel.runs, 1));
    table.push_back({"  " + kernel.name, text(kernel.runs), fixed(each, 1), fixed(kernel.duration.count(), 1),
                     percent(kernel.duration, all)});
  }
  return out << detail::text_table(std::move(table));
}

std::ostream& operator<<(std::ostream& out, const Profile& profile) {
  std::vector<detail::TableRow> table{{"  node", "kind", "runs", "start us", "duration us", "of total"}};
  for (const NodeTime& time : profile.nodes) {
    table.push_back({text(time.critical ? "* " : "  ", std::string(2 * time.depth, ' '), time.name),
                     text(to_string(time.kind)), text(time.runs.size()), fixed(time.start.count(), 1),
                     fixed(time.duration.count(), 1), percent(time.duration, profile.total)});
  }
  out << detail::text_table(std::move(table));
  if (std::ranges::any_of(profile.kernels, [](const KernelTime& kernel) { return kernel.runs > 1; }))
    out << '\n' << profile.kernels << '\n';
  Microseconds critical{};
  for (const NodeTime& time : profile.critical_path()) critical += time.duration;
  return out << text(fixed(profile.total.count(), 1), " us in all, ", fixed(critical.count(), 1),
                     " us on the critical path (*), timed by ",
                     profile.source == TimeSource::cupti ? "CUPTI" : "events", "\n");
}

std::string to_dot(const GraphDef& graph, const Profile& profile, const PictureOptions& options) {
  const detail::Scene scene{graph, options};
  struct Sum {
    Microseconds duration{};
    bool child = false;
  };
  std::unordered_map<detail::Figure*, Sum> timed;  // A folded chain sums many nodes.
  Microseconds longest{};
  for (const NodeTime& time : profile.nodes) {
    const auto found = scene.figures.find(time.node);
    if (found == scene.figures.end()) continue;
    Sum& sum = timed[found->second];
    sum = {sum.duration + time.duration, time.kind == NodeKind::child};
    found->second->critical = found->second->critical || time.critical;
    if (!sum.child) longest = std::max(longest, sum.duration);
  }
  if (timed.empty() && !profile.nodes.empty()) {
    fail(Errc::foreign_node,
         "the profile has no node of this graph: draw the graph that the exec was last updated from");
  }
  for (const auto& [node, figure] : scene.figures) figure->fill = "#ffffff";
  for (const auto& [figure, sum] : timed) {
    figure->lines.push_back(fixed(sum.duration.count(), 1) + " \u00B5s");
    if (!sum.child) figure->fill = heat(share(sum.duration, longest));
  }
  return detail::draw_dot(scene);
}

std::string to_chrome_trace(const Profile& profile) {
  constexpr int to_nanoseconds = 3;
  std::multimap<Microseconds, std::pair<const NodeTime*, NodeTime::Run>> by_start;
  for (const NodeTime& time : profile.nodes) {
    for (const NodeTime::Run& run : time.runs) by_start.insert({run.start, {&time, run}});
  }
  std::vector<Microseconds> busy_until;
  std::string json = R"({"displayTimeUnit":"ns","traceEvents":[)"
                     "\n"
                     R"({"ph":"M","pid":1,"name":"process_name","args":{"name":"cudag"}})";
  for (const auto& [start, slice] : by_start) {
    const NodeTime& time = *slice.first;
    json += text(",\n", R"({"ph":"X","pid":1,"tid":)", take_track(busy_until, slice.second) + 1,
                 R"(,"name":)", json_string(time.name), R"(,"cat":")", to_string(time.kind), R"(","ts":)",
                 fixed(start.count(), to_nanoseconds), R"(,"dur":)",
                 fixed(slice.second.duration.count(), to_nanoseconds), R"(,"args":{"critical":)",
                 time.critical ? "true" : "false", "}}");
  }
  return json + "\n]}\n";
}

}  // namespace cudag
