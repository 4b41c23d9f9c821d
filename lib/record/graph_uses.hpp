#pragma once

#include <algorithm>
#include <cudag/detail/divert.hpp>
#include <typeinfo>
#include <vector>

namespace cudag::detail {

/// Learns what a recorder's captured functions do with the graph that `cudaStreamGetCaptureInfo` gives them.
/// A function that reads the graph must find its diverted launches in it. One that only counts the nodes or
/// retains a user object needs none of them, so its later captures keep their launches diverted.
class GraphUses {
 public:
  /// Comes before each capture, and learns from the one before.
  void begin_capture(const std::type_info& function) {
    // A function that used its graph in no visible way may have read it through the driver.
    if (graph_ && !was_harmless_) may_read_ = true;
    if (was_harmless_ && !is_harmless()) harmless_.push_back(function_);
    function_ = &function;
    graph_.reset();
    has_counted_ = was_harmless_ = false;
  }

  /// The function has asked for its graph. Returns whether the launches must be put into it now.
  [[nodiscard]] bool note_request(cudaGraph_t graph) noexcept {
    graph_ = graph;
    return may_read_ || !is_harmless();
  }

  [[nodiscard]] bool was_given(cudaGraph_t graph) const noexcept { return graph == graph_; }

  /// Notes a call that takes that graph. Returns whether the launches must be put into it now.
  [[nodiscard]] bool note_use(GraphUse use) noexcept {
    // Code that counts the nodes and then lists them passes a null array again if the count was zero.
    const bool reads = use == GraphUse::reads || (use == GraphUse::counts_nodes && has_counted_);
    has_counted_ = has_counted_ || use == GraphUse::counts_nodes;
    reads ? may_read_ = true : was_harmless_ = true;
    return reads;
  }

 private:
  [[nodiscard]] bool is_harmless() const noexcept { return std::ranges::count(harmless_, function_) > 0; }

  std::vector<const std::type_info*> harmless_;  // The types of the functions that have not read their graph.
  bool may_read_ = false;  // Once any function has read it, every request exposes the launches.

  // These describe the latest capture.
  const std::type_info* function_ = nullptr;
  std::optional<cudaGraph_t> graph_;
  bool has_counted_ = false;
  bool was_harmless_ = false;
};

}  // namespace cudag::detail
