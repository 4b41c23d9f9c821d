#include <algorithm>
#include <cudag/profile.hpp>
#include <map>
#include <ostream>

#include "inspect/scene.hpp"
#include "support/fail.hpp"
#include "support/wording.hpp"

namespace cudag {
namespace {

using detail::fixed;

double share(Microseconds part, Microseconds whole) noexcept { return whole.count() > 0 ? part / whole : 0; }

std::string padding(std::string_view cell, std::size_t width) {
  std::string spaces(width - std::min(width, detail::character_count(cell)), ' ');
  return spaces;
}

std::string indented_name(const NodeTime& time) {
  std::string name = detail::printable(time.name);
  std::ranges::replace(name, '\n', ' ');
  return std::string(2 * time.depth, ' ') + name;
}

/// From pale yellow at 0 to a red at 1 on which black is still legible.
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

std::string json_string(std::string_view raw) {
  std::string result = "\"";
  for (const char c : detail::printable(raw)) {
    if (c == '"' || c == '\\' || c == '\n') result += '\\';
    result += c == '\n' ? 'n' : c;
  }
  return result + '"';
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

std::ostream& operator<<(std::ostream& out, const Profile& profile) {
  constexpr std::size_t column = 13;
  std::size_t width = std::string_view{"node"}.size();
  for (const NodeTime& time : profile.nodes)
    width = std::max(width, detail::character_count(indented_name(time)));
  const auto row = [&](std::string_view mark, std::string_view name,
                       std::initializer_list<std::string_view> cells) {
    out << mark << name << padding(name, width);
    for (const std::string_view cell : cells) out << padding(cell, column) << cell;
    out << '\n';
  };
  row("  ", "node", {"kind", "runs", "start us", "duration us", "of total"});
  for (const NodeTime& time : profile.nodes) {
    row(time.critical ? "* " : "  ", indented_name(time),
        {to_string(time.kind), text(time.runs.size()), fixed(time.start.count(), 1),
         fixed(time.duration.count(), 1), fixed(100 * share(time.duration, profile.total), 1) + "%"});
  }
  Microseconds critical{};
  for (const NodeTime& time : profile.critical_path()) critical += time.duration;
  return out << text(fixed(profile.total.count(), 1), " us in all, ", fixed(critical.count(), 1),
                     " us on the critical path (*), timed by ",
                     profile.source == TimeSource::cupti ? "CUPTI" : "events", "\n");
}

std::string to_dot(const GraphDef& graph, const Profile& profile, const PictureOptions& options) {
  const detail::Scene scene{graph, options};
  std::vector<std::pair<detail::Figure*, const NodeTime*>> timed;
  Microseconds longest{};
  for (const NodeTime& time : profile.nodes) {
    const auto found = scene.figures.find(time.node);
    if (found == scene.figures.end()) continue;
    timed.emplace_back(found->second, &time);
    if (time.kind != NodeKind::child) longest = std::max(longest, time.duration);
  }
  if (timed.empty() && !profile.nodes.empty()) {
    fail(Errc::foreign_node,
         "the profile has no node of this graph: draw the graph that the exec was last updated from");
  }
  for (const auto& [node, figure] : scene.figures) figure->fill = "#ffffff";
  for (const auto& [figure, time] : timed) {
    figure->lines.push_back(fixed(time->duration.count(), 1) + " \u00B5s");
    figure->critical = time->critical;
    if (time->kind != NodeKind::child) figure->fill = heat(share(time->duration, longest));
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
