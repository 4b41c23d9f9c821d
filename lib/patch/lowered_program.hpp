#pragma once

#include "program/backend.hpp"

namespace cudag::detail {

enum class MayInstantiate : unsigned char { no, yes };

/// A program and the instance that the back end made from it.
struct LoweredProgram {
  /// Releases what the nodes own, so that the program can wait in a cache. Returns false if the program must
  /// be dropped instead.
  [[nodiscard]] bool suspend(Backend& backend) noexcept;

  /// Returns the instance, after instantiating the program again if the instance was damaged.
  Instance* repaired(Backend& backend) {
    if (damaged) repair(backend);
    return instance.get();
  }

  Program program;
  std::unique_ptr<Instance> instance;
  bool damaged = false;  ///< A patch could not be undone, so the instance must be made again.

 private:
  void repair(Backend& backend);
};

}  // namespace cudag::detail
