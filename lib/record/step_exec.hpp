#pragma once

#include "backends/cuda/captured_exec.hpp"
#include "exec/updater.hpp"
#include "record/operand_identities.hpp"
#include "record/step_part.hpp"

namespace cudag::detail {

/// Runs one topology of one part of a step. The form and the ordinal say which parts it can serve.
struct StepExec : Runnable {
  StepExec(StepPart::Form its_form, std::size_t its_ordinal) noexcept
      : form{its_form}, ordinal{its_ordinal} {}

  StepPart::Form form;
  std::size_t ordinal;      ///< The position of the part in its step.
  std::uint64_t round = 0;  ///< The last round of `StepExecCache::settle` that found the exec in use.
};

/// Hashes that tell apart sequences of calls that have the same outline.
struct Variant {
  struct Task {
    std::uint64_t call;
    std::uint64_t topology;
  };

  std::uint64_t work = 0;      ///< Hashes the kernels, and the tasks with their arguments.
  std::uint64_t topology = 0;  ///< Hashes the topologies that the tasks captured.
  std::vector<Task> tasks;
};

/// Runs logged calls. `StepExecCache` edits the model, and the updater follows it.
struct CallsExec final : StepExec {
  static constexpr StepPart::Form own_form = StepPart::Form::calls;

  explicit CallsExec(std::size_t its_ordinal) noexcept : StepExec{own_form, its_ordinal} {}

  void launch(Backend& backend, const Stream& stream) override;
  [[nodiscard]] std::span<const Program* const> programs() const noexcept override {
    return updater->programs();
  }
  [[nodiscard]] std::size_t node_count() const noexcept override;
  [[nodiscard]] bool put_aside(Backend& backend) noexcept override;
  void evicted() noexcept override;

  std::uint64_t id = unique_number();
  std::uint64_t next = 0;   ///< The id of the exec that followed this one the last time.
  bool next_again = false;  ///< `next` followed this topology twice in a row, so predict it.

  std::optional<Updater>
      updater;  ///< Empty only after eviction, since an updater uses its back end when it is destroyed.
  CallGraphPtr
      model;  ///< Null while the exec is cached, if the calls owned something that had to be released.
  Outline outline;
  std::vector<CallEdge> by_data;
  Variant variant;
  OperandIdentities operands;
  Reshaping reshaping = Reshaping::whole;
  bool draft =
      false;  ///< The exec is in pieces and its topology has not recurred, so it may be spliced to another.
  bool listed = false;  ///< The exec's nodes are where they were when `operands` listed them.
};

/// Runs a captured graph that cudag has not read. The driver updates it as a whole.
class UnreadCaptureExec final : public StepExec {
 public:
  static constexpr StepPart::Form own_form = StepPart::Form::captured;

  UnreadCaptureExec(std::size_t its_ordinal, const Captured& captured, int device);

  /// Whether `update` is worth trying.
  [[nodiscard]] bool has_outline_of(const Captured& captured) const noexcept {
    return outline_ == captured.summary.outline;
  }

  [[nodiscard]] bool has_kernels_of(const Captured& captured) const noexcept {
    return kernels_ == captured.kernels;
  }

  /// Returns false if the driver refuses. The exec must then not be launched before an update succeeds.
  [[nodiscard]] bool update(const Captured& captured);

  /// Replaces the driver's exec with a new one, for a capture that has the same outline.
  void instantiate(const Captured& captured, int device);

  void launch(Backend& backend, const Stream& stream) override;
  [[nodiscard]] std::span<const Program* const> programs() const noexcept override { return {}; }
  [[nodiscard]] std::size_t node_count() const noexcept override { return node_count_; }
  [[nodiscard]] bool put_aside(Backend& /*backend*/) noexcept override {
    return node_count_ > 0 && !arguments_;
  }

 private:
  // A task's objects. The destructor of one may wait for the driver's exec to go, so they are declared before
  // it.
  std::shared_ptr<const void> arguments_;
  CapturedExec exec_;
  std::vector<std::uint32_t> outline_;
  std::vector<CUdeviceptr> outliving_;  // The addresses that a launch leaves allocated.
  std::size_t node_count_;
  std::uint64_t kernels_;
};

}  // namespace cudag::detail
