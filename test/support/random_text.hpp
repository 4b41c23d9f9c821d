#pragma once

#include <string>

#include "support/random_items.hpp"

// Puts items into words, for the report of a failure.

namespace cudag::test::randomized {

inline std::string describe(const Item& item) {
  constexpr std::array sources{"plain", "Param", "pack", "sum", "value_at", "index"};
  return '#' + std::to_string(item.number) + ' ' + std::string{facts(item.kind).name} + ": " +
         (item.moving ? "moving" : std::to_string(item.from)) + " to " + std::to_string(item.to) + ", " +
         sources.at(static_cast<unsigned>(item.source)) + (item.idle ? ", idle" : "") +
         (item.gated ? ", gated" : "") + (item.alternating ? ", alternating" : "") +
         (item.checked ? ", checked" : "") + (item.enabled ? "" : ", disabled");
}

/// A line for each item, with the edges into it, and its bodies indented below it.
inline std::string describe(const Scope& scope) {
  const std::string indent(2 * std::size_t{scope.depth}, ' ');
  std::string text;
  for (const Item& item : scope.items) {
    text += indent + describe(item);
    for (const Item& other : scope.items) {
      const auto edge = item.node.valid() ? item.node.pred().kind_of(other.node) : std::nullopt;
      if (!edge) continue;
      text += "; after #" + std::to_string(other.number);
      if (*edge != EdgeKind::full) text += " (" + std::string{to_string(*edge)} + ')';
    }
    text += '\n';
    for (const Scope& body : item.bodies) text += indent + " body\n" + describe(body);
  }
  return text;
}

}  // namespace cudag::test::randomized
