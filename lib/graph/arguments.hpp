#pragma once

#include <cudag/detail/node_fields.hpp>
#include <optional>
#include <string>

#include "graph/live_node.hpp"

namespace cudag::detail {

/// Writes `given` to `out` as a `wanted`. If it cannot, it writes nothing and gives the reason, as
/// the rest of a sentence about the argument.
[[nodiscard]] std::string convert(const Parameter& wanted, const Argument& given, std::byte* out);

/// `given` as the one argument of an op and of type `wanted`, if it is a number of another type or a buffer
/// that is wanted as a span.
std::optional<Op> adapted(const Parameter& wanted, const Argument& given);

/// Replaces the bindings of the argument at `site` by `bindings`, which count positions from it.
/// Gives the list that `op` had.
decltype(Op::bindings) rebind(Op& op, Site site, std::span<const Binding> bindings);

/// Sets or reads the value of type `type` at `site`. `what` names it in messages.
void write_field(const LiveNode& node, Site site, const Parameter& type, const Argument& value,
                 const char* what);
void read_field(const LiveNode& node, Site site, const Parameter& type, const Parameter& wanted,
                std::byte* out, const char* what);

/// Whether `op` takes a graph buffer, a condition, or a value that is read when it starts.
bool only_an_exec_knows(const Op& op);

/// The parameter for argument `i`. Throws `Errc::bad_argument` if its type is known.
const Parameter& untyped_parameter(const Node& node, std::size_t i);

}  // namespace cudag::detail
