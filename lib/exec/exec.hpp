#pragma once

#include "exec/exec_memory.hpp"
#include "exec/raw_pointers.hpp"
#include "exec/updater.hpp"
#include "order/hazard_check.hpp"

namespace cudag::detail {

/// What a `GraphExec` holds.
class Exec {
 public:
  Exec(Location where, const ExecOptions& exec_options);

  /// Waits for the last launch.
  void wait() const {
    const Entered entered{*backend};
    backend->wait();
  }

  Location location;
  ExecOptions options;
  std::unique_ptr<Backend> backend;
  TaskCache tasks;
  Updater updater;
  ExecMemory memory{updater, *backend};
  bool checked;
  HazardCheck hazards;
  std::optional<RawPointers> raw_pointers;  ///< In checked mode on a device.
  std::mutex native_access;  ///< Readers on several threads may each bring the driver's exec up to date.
};

}  // namespace cudag::detail
