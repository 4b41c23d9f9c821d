#pragma once

#include <cudag/detail/op.hpp>

#include "graph/param_state.hpp"

namespace cudag::detail {

using Bytes = SmallVector<std::byte, 256>;

/// Gives symbols their values.
class Environment {
 public:
  /// The address of an allocation, or the handle of a condition.
  [[nodiscard]] virtual std::uint64_t value_of(const Resource& symbol) const = 0;

  [[nodiscard]] virtual const ParamValue& value_of(const ParamState& param) const { return *param.value(); }

 protected:
  ~Environment() = default;
};

/// Params as they are now, and zero for what only an exec knows.
class WithoutExec final : public Environment {
 public:
  using Environment::value_of;
  [[nodiscard]] std::uint64_t value_of(const Resource& /*symbol*/) const override { return 0; }
};

/// Writes the value of one symbolic binding to `out`.
void resolve(const Binding& binding, const Environment& environment, std::byte* out);

/// Writes the fields of `op` to `out`, with its symbols resolved.
void resolve_fields(const Op& op, const Environment& environment, Bytes& out);

/// `op` with its symbols resolved. The result may point into `scratch`.
inline Work resolve(const Op& op, const Environment& environment, Bytes& scratch) {
  if (!op.symbolic()) return {&op, op.fields.data()};
  resolve_fields(op, environment, scratch);
  return {&op, scratch.data()};
}

}  // namespace cudag::detail
