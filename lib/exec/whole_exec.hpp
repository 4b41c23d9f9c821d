#pragma once

#include "exec/runnable.hpp"

namespace cudag::detail {

/// Runs a graph as one instance. An update matches the graph in one pass and patches the instance, or is
/// refused.
class WholeExec final : public RunnableGraph {
 public:
  void launch(Backend& backend, const Stream& stream) override {
    backend.launch(lowered_.repaired(backend), stream);
  }
  void upload(Backend& backend, const Stream& stream) override {
    backend.upload(lowered_.repaired(backend), stream);
  }
  [[nodiscard]] std::span<const Program* const> programs() const noexcept override { return {&program_, 1}; }

  [[nodiscard]] std::size_t node_count() const noexcept override { return lowered_.program.nodes.size(); }
  [[nodiscard]] bool put_aside(Backend& backend) noexcept override { return lowered_.suspend(backend); }

  [[nodiscard]] Contents contents() noexcept override { return {.whole = &lowered_}; }
  [[nodiscard]] bool update(UpdateAttempt& attempt) override;
  [[nodiscard]] std::unique_ptr<RunnableGraph> revive(UpdateAttempt& attempt,
                                                      std::size_t candidates) override;
  [[nodiscard]] Fit fit(const Graph& graph) const noexcept override;
  [[nodiscard]] bool is_likely_to_match(const Graph& graph) const noexcept override;
  [[nodiscard]] std::vector<Node> last_changed(const UpdateTools& tools, Route route) override;
  [[nodiscard]] bool damaged() const noexcept override { return lowered_.damaged; }
  void forget_operands(Backend& /*backend*/) noexcept override { lowered_.program.resources_released = true; }
  [[nodiscard]] LoweredProgram& whole() override { return lowered_; }
  [[nodiscard]] const Instance* whole_instance(Backend& /*backend*/) override {
    return lowered_.instance.get();
  }

 private:
  [[nodiscard]] bool prepare(UpdateAttempt& attempt);
  [[nodiscard]] bool apply(UpdateAttempt& attempt);
  [[nodiscard]] bool has_key_of(UpdateAttempt& attempt);
  [[nodiscard]] bool too_many_removed(const Patch& patch) const noexcept;

  LoweredProgram lowered_;
  const Program* program_ = &lowered_.program;  // The one element of `programs()`.
  std::optional<std::size_t> topology_key_;     // Computed when the exec is first one of several candidates.
};

}  // namespace cudag::detail
