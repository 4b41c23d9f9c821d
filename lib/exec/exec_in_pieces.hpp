#pragma once

#include <mutex>

#include "exec/whole_exec.hpp"

namespace cudag::detail {

/// Runs a graph as a sequence of pieces, so that a change of topology instantiates only one of them.
///
/// Native handles, profiles and checked mode need one program or one instance. For them, the pieces are
/// joined in linear time. Once the joined program has an instance, that instance is launched in place of the
/// pieces.
class ExecInPieces final : public RunnableGraph {
 public:
  void launch(Backend& backend, const Stream& stream) override;
  void upload(Backend& backend, const Stream& stream) override;
  [[nodiscard]] std::span<const Program* const> programs() const noexcept override {
    return sequence_.programs;
  }

  [[nodiscard]] std::size_t node_count() const noexcept override;
  [[nodiscard]] bool put_aside(Backend& backend) noexcept override;

  [[nodiscard]] Contents contents() noexcept override { return {.pieces = &sequence_}; }
  [[nodiscard]] bool update(UpdateAttempt& attempt) override;
  [[nodiscard]] std::unique_ptr<RunnableGraph> revive(UpdateAttempt& attempt,
                                                      std::size_t candidates) override;
  [[nodiscard]] Fit fit(const Graph& graph) const noexcept override;
  [[nodiscard]] bool is_likely_to_match(const Graph& graph) const noexcept override {
    return fit(graph) != Fit::impossible;
  }
  [[nodiscard]] std::unique_ptr<RunnableGraph> take_successor(const Graph& graph) override;
  [[nodiscard]] std::vector<Node> last_changed(const UpdateTools& tools, Route route) override;
  [[nodiscard]] bool damaged() const noexcept override;
  void forget_operands(Backend& backend) noexcept override;
  [[nodiscard]] LoweredProgram& whole() override;
  [[nodiscard]] const Instance* whole_instance(Backend& backend) override;

 private:
  [[nodiscard]] bool runs_joined() const noexcept { return joined_ && joined_->whole().instance; }
  void drop_joined(Backend& backend) noexcept;

  PieceSequence sequence_;
  std::vector<Instance*> instances_;   // Storage that each launch reuses.
  std::unique_ptr<WholeExec> joined_;  // Null until `whole()` is called, and again after each update.
  std::mutex joining_;
};

}  // namespace cudag::detail
