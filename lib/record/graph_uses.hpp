#pragma once

#include <cudag/detail/divert.hpp>

namespace cudag::detail {

/// Learns what a recorder's captured code does with the graph that `cudaStreamGetCaptureInfo` gives it. Code
/// that lists the nodes must find its diverted launches among them. Code that only counts the nodes or
/// retains a user object needs none of them, and so can keep its launches diverted.
class GraphUses {
 public:
  /// The code has asked for the graph of a capture. Returns whether the launches must be put into it now.
  [[nodiscard]] bool note_request(cudaGraph_t graph) noexcept {
    asked_ = graph;
    return !is_harmless_ || may_list_;
  }

  [[nodiscard]] bool was_given(cudaGraph_t graph) const noexcept { return graph == asked_; }

  /// Notes a call that takes that graph. Returns whether the launches must be put into it now.
  [[nodiscard]] bool note_use(GraphUse use) noexcept {
    // A caller that was given a count of zero passes no array, so a second count may be meant as a list.
    const bool lists = use == GraphUse::lists_nodes || (use == GraphUse::counts_nodes && has_counted_);
    has_counted_ = has_counted_ || use == GraphUse::counts_nodes;
    lists ? may_list_ = true : was_harmless_ = true;
    return lists;
  }

  void end_capture() noexcept {
    // Code that used the graph in no way that was seen may have read it through the driver.
    may_list_ = may_list_ || (asked_ && !was_harmless_ && !is_harmless_);
    any_harmless_ = any_harmless_ || was_harmless_;
    asked_.reset();
    has_counted_ = was_harmless_ = false;
  }

  /// Only a whole step shows what all of its functions do.
  void next_step() noexcept { is_harmless_ = any_harmless_; }

 private:
  // These three describe the open capture.
  std::optional<cudaGraph_t> asked_;
  bool has_counted_ = false;
  bool was_harmless_ = false;

  bool any_harmless_ = false;
  bool is_harmless_ = false;  // `any_harmless_`, as of the end of the last step.
  bool may_list_ = false;
};

}  // namespace cudag::detail
