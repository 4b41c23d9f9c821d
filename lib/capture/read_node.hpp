#pragma once

#include <cudag/detail/operand.hpp>
#include <unordered_map>

#include "capture/captured_functions.hpp"
#include "capture/placeholders.hpp"

namespace cudag::detail {

/// The argument buffer of a kernel that was launched with `extra` instead of `kernelParams`.
std::span<const std::byte> packed_arguments(void** extra);

/// Turns the driver's nodes into ops. Data that a driver getter points to belongs to the driver,
/// and is copied.
class NodeReader {
 public:
  NodeReader(int device, Placeholders& placeholders, CapturedFunctions& functions) noexcept
      : device_{device}, placeholders_{placeholders}, functions_{functions} {}

  /// Adds at least one op to `ops`. For a child node, returns the child's graph.
  CUgraph read(CUgraphNode node, std::vector<Op>& ops);

 private:
  struct Place {
    int device;
    CUcontext green_context;
  };

  Place place_of(CUcontext context);
  void put_on(int device, Op& op) const noexcept;
  void check_later_fields(CUgraphNode node) const;
  Op kernel(CUgraphNode node);
  Op copy(CUgraphNode node);
  Op fill(CUgraphNode node);
  Op allocation(CUgraphNode node);
  Op free(CUgraphNode node);
  void memory_operations(CUgraphNode node, std::vector<Op>& ops);
  Op valued(NodeKind kind, const Region& region, const void* value, std::size_t bytes, Access access);

  int device_;
  Placeholders& placeholders_;
  CapturedFunctions& functions_;
  std::unordered_map<CUcontext, Place> places_;
};

}  // namespace cudag::detail
