#pragma once

#include <unordered_map>

#include "driver/event_state.hpp"
#include "lower/layout.hpp"

namespace cudag::detail {

/// The part of a host instance that no patch changes. Launches never overlap, so they share it.
struct HostPlan {
  Layout layout;
  std::vector<std::vector<std::uint32_t>> scopes;  ///< The items of each scope, in order.
  std::vector<unsigned> defaults;                  ///< By symbol slot, as the next two are.
  std::vector<unsigned> conditions;
  std::vector<Slice> allocations;
};

/// The resolved work of an exec node. The program owns the resources, and retires those that it drops.
struct HostNodeWork {
  Op op;
  bool active = false;
  std::uint32_t arms = 0;
  std::uint32_t condition = none;  ///< The symbol slot of a conditional.
};

/// Runs a kernel, copy, fill, host or write_value node on this thread. Other kinds do nothing.
void run_on_host(const Work& work);

/// Whether a wait_value node may let its successors start.
bool value_has_arrived(const Work& work);

/// One launch on the host.
class HostRun {
 public:
  void operator()();

  std::shared_ptr<HostPlan> plan;
  std::shared_ptr<const std::vector<HostNodeWork>> nodes;
  std::shared_ptr<const HostMark> previous;  ///< The launch before, which may be in another stream.
  std::shared_ptr<FaultBox> faults;
  std::unordered_map<ExecNodeIndex, std::shared_ptr<HostMark>> records;
  std::unordered_map<ExecNodeIndex, EventPoint> waits;

 private:
  [[nodiscard]] bool must_wait(const Layout::Item& item) const;
  void run(const Layout::Item& item);
  void run_arm(const Layout::Item& conditional, std::uint32_t arm);
};

}  // namespace cudag::detail
