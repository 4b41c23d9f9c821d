#pragma once

#include <string_view>
#include <unordered_map>

#include "program/program.hpp"

namespace cudag::detail {

/// Pairs nodes by name and occurrence: the nth request for a name gets the nth number that has that name.
class NodesByName {
 public:
  /// Puts `number` before all others of its name.
  void prepend(std::string_view name, std::uint32_t number) { numbers_[name].push_back(number); }

  /// Takes the first number of that name, or gives `none`.
  std::uint32_t take(std::string_view name);

 private:
  // Each list is in reverse order.
  std::unordered_map<std::string_view, std::vector<std::uint32_t>> numbers_;
};

/// Says what `pair_nodes` does with a node for which the body has no position.
enum class NewNodes : unsigned char { refuse, leave_unpaired };

/// Gives each node of `graph` a position in `body`: by identity if the body came from this graph, and
/// otherwise by name and occurrence. With `NewNodes::refuse`, throws `Refusal` if a node is left over.
Source pair_nodes(const Program& program, const Body& body, const Graph& graph, NewNodes new_nodes);

}  // namespace cudag::detail
