#pragma once

#include "plan/updater.hpp"

namespace cudag::detail {

/// What a `GraphExec` holds.
class Exec {
 public:
  Exec(Location where, const ExecOptions& exec_options);

  Location location;
  ExecOptions options;
  std::unique_ptr<Backend> backend;
  Updater updater;
};

}  // namespace cudag::detail
