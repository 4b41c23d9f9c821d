#include <algorithm>
#include <cudag/measure_updates.hpp>
#include <numeric>
#include <ostream>

#include "inspect/text_table.hpp"
#include "support/fail.hpp"
#include "support/wording.hpp"

namespace cudag {
namespace {

using detail::fixed;
using detail::json_string;

using Part = std::pair<const char*, Timing UpdateTiming::*>;
constexpr std::array parts{Part{"update", &UpdateTiming::update}, Part{"launch", &UpdateTiming::launch},
                           Part{"host", &UpdateTiming::host}, Part{"device", &UpdateTiming::device},
                           Part{"step", &UpdateTiming::step}};

/// Formats `value` with about three digits, or with all digits before the point if there are more.
std::string digits(double value) { return fixed(value, value < 10 ? 2 : value < 100 ? 1 : 0); }
std::string microseconds(Milliseconds time) { return digits(Microseconds{time}.count()); }
double share(Milliseconds part, Milliseconds whole) noexcept { return whole.count() > 0 ? part / whole : 0; }

std::string cell(const Timing& timing) {
  return text(microseconds(timing.median), " \u00B1", fixed(50 * share(timing.spread, timing.median), 0),
              "%");
}

/// What `spell(name, count)` gives for each route that was taken, with commas between.
template <class Spell>
std::string listed(const RouteCounts& routes, const Spell& spell) {
  std::string list;
  for (std::size_t route = 0; route < routes.by_route.size(); ++route) {
    if (routes.by_route[route] == 0) continue;
    list +=
        text(list.empty() ? "" : ", ", spell(to_string(static_cast<Route>(route)), routes.by_route[route]));
  }
  return list;
}

/// Whether `a` is shorter by more than half of each spread, and by more than 7%: two execs of one graph can
/// differ by nearly that much on the device, steadily.
bool clearly_shorter(const Timing& a, const Timing& b) noexcept {
  return b.median - a.median > std::max(0.07 * b.median, (a.spread + b.spread) / 2);
}

std::string json_of(const Timing& timing) {
  const auto number = [](Milliseconds time) { return fixed(Microseconds{time}.count(), 3); };
  return text(R"({"median": )", number(timing.median), R"(, "q1": )", number(timing.first_quartile),
              R"(, "q3": )", number(timing.third_quartile), R"(, "min": )", number(timing.min),
              R"(, "max": )", number(timing.max), R"(, "mean": )", number(timing.mean), R"(, "samples": )",
              timing.samples, "}");
}

std::string json_of(const UpdateTiming& row) {
  std::string json = text(R"({"name": )", json_string(row.name));
  for (const auto& [name, part] : parts) json += text(",\n   \"", name, "\": ", json_of(row.*part));
  const std::string routes =
      listed(row.routes, [](std::string_view route, std::size_t n) { return text("\"", route, "\": ", n); });
  return text(json, ",\n   ", R"("device_includes_enqueue": )",
              row.device_includes_enqueue ? "true" : "false", R"(, "routes": {)", routes, R"(}, "reason": )",
              json_string(row.reason), "}");
}

std::string json_of(const UpdateComparison::LeftOut& way) {
  return text(R"({"name": )", json_string(way.name), R"(, "reason": )", json_string(way.reason), "}");
}

template <class Item>
std::string json_of(const std::vector<Item>& items) {
  std::string json;
  for (const Item& item : items) json += text(json.empty() ? "\n  " : ",\n  ", json_of(item));
  return text("[", json, "]");
}

}  // namespace

const UpdateTiming& UpdateComparison::best() const {
  if (rows.empty()) fail(Errc::bad_argument, "the comparison has no rows");
  const UpdateTiming& first = rows.front();
  // The way with the shortest step may be too noisy to be clearly faster, while a slower way still is.
  return *std::ranges::min_element(rows, {}, [&](const UpdateTiming& row) {
    return clearly_shorter(row.step, first.step) ? row.step.median : first.step.median;
  });
}

const UpdateTiming& UpdateComparison::at(std::string_view name) const {
  if (const auto row = std::ranges::find(rows, name, &UpdateTiming::name); row != rows.end()) return *row;
  if (const auto way = std::ranges::find(left_out, name, &LeftOut::name); way != left_out.end())
    fail(Errc::bad_argument, "\"", name, "\" was left out: ", way->reason);
  std::string names;
  for (const UpdateTiming& row : rows)
    names += text(names.empty() ? ": there are \"" : ", \"", row.name, "\"");
  fail(Errc::bad_argument, "no way is named \"", name, "\"", names);
}

std::string UpdateComparison::advice() const {
  if (rows.empty()) return "Nothing was measured.";
  const UpdateTiming& first = rows.front();
  const UpdateTiming& chosen = best();
  std::string words = text("Use ", chosen.name, ": a step takes ", microseconds(chosen.step.median), " us");
  if (&chosen != &first) {
    words += text(", against ", microseconds(first.step.median), " for ", first.name);
  } else if (rows.size() > 1) {
    words += ", and no other way is clearly faster";
  }
  words += '.';
  const UpdateTiming& lightest =
      *std::ranges::min_element(rows, {}, [](const UpdateTiming& row) { return row.host.median; });
  if (2 * lightest.host.median < chosen.host.median && clearly_shorter(lightest.host, chosen.host)) {
    words +=
        text(" If the host has other work, ", lightest.name, " takes ", microseconds(lightest.host.median),
             " us of it, not ", microseconds(chosen.host.median), ".");
  }
  if (const std::size_t rebuilt = chosen.routes[Route::rebuilt]; rebuilt > 0 && !chosen.reason.empty()) {
    const std::size_t all = std::reduce(chosen.routes.by_route.begin(), chosen.routes.by_route.end());
    words += text(" It instantiated at ", rebuilt, " of ", all, " steps: ", chosen.reason, ".");
  }
  return detail::one_line(words);
}

std::ostream& operator<<(std::ostream& out, const UpdateComparison& comparison) {
  std::vector<detail::TableRow> table{
      {text("us on ", to_string(comparison.location)), "update", "launch", "device", "step", "routes"}};
  std::string notes;
  for (const UpdateTiming& row : comparison.rows) {
    table.push_back(
        {row.name, cell(row.update), cell(row.launch), cell(row.device), cell(row.step),
         listed(row.routes, [](std::string_view route, std::size_t n) { return text(n, " ", route); })});
    if (row.device_includes_enqueue)
      notes += text(detail::one_line(row.name),
                    " waits for the stream, so its device time includes the host's.\n");
  }
  if (std::ranges::any_of(comparison.rows,
                          [](const UpdateTiming& row) { return row.host.median > row.step.median; })) {
    notes +=
        "update and launch are timed on an idle stream and step on a busy one, so the two can exceed a "
        "step.\n";
  }
  for (const auto& [name, reason] : comparison.left_out)
    notes += detail::one_line(text("Without ", name, ": ", reason)) + ".\n";
  return out << text(detail::text_table(std::move(table)), notes, comparison.advice(), "\n");
}

std::string to_json(const UpdateComparison& comparison) {
  return text(R"({"version": 1, "unit": "us", "location": )", json_string(to_string(comparison.location)),
              ",\n \"rows\": ", json_of(comparison.rows), ",\n \"left_out\": ", json_of(comparison.left_out),
              ",\n \"best\": ", comparison.rows.empty() ? "null" : json_string(comparison.best().name),
              ",\n \"advice\": ", json_string(comparison.advice()), "}\n");
}

}  // namespace cudag
