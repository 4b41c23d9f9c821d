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

/// Resolves `Param`s to their current values, and the symbols that only an exec knows to zero.
class WithoutExec final : public Environment {
 public:
  using Environment::value_of;
  [[nodiscard]] std::uint64_t value_of(const Resource& /*symbol*/) const override { return 0; }
};

/// Lets two ops that take the same graph buffers in the same order be compared without an exec. Each graph
/// buffer of `op` gets a distinct made-up address, and `Param`s get their values from `params`.
class DistinctBuffers final : public Environment {
 public:
  DistinctBuffers(const Op& op, const Environment& params) noexcept : op_{op}, params_{params} {}
  [[nodiscard]] std::uint64_t value_of(const Resource& symbol) const override;
  [[nodiscard]] const ParamValue& value_of(const ParamState& param) const override {
    return params_.value_of(param);
  }

 private:
  const Op& op_;
  const Environment& params_;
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
