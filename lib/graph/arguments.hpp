#pragma once

#include <cudag/detail/node_fields.hpp>
#include <optional>
#include <string>

#include "graph/live_node.hpp"

namespace cudag::detail {

/// Writes `given` to `out` as a `wanted`. Returns an empty string on success. Otherwise writes nothing and
/// returns the reason, worded to follow the name of the argument in a message.
[[nodiscard]] std::string convert(const Parameter& wanted, const Argument& given, std::byte* out);

/// Converts `given` to the type `wanted`, if it is a number of another type or a buffer that is wanted as a
/// span. The result is an op that holds only the converted argument, or nothing if no
/// such conversion applies.
std::optional<Op> adapted(const Parameter& wanted, const Argument& given);

/// Replaces the bindings of the argument at `site` by `bindings`, whose positions are relative to that
/// argument. Returns the previous bindings of `op`.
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
