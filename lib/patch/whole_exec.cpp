#include "patch/whole_exec.hpp"

#include "program/release_resources.hpp"

namespace cudag::detail {

bool LoweredProgram::put_aside(Backend& backend) noexcept try {
  if (damaged || !instance) return false;
  instance->suspend();
  backend.retire(release_resources(program));
  return true;
} catch (...) {
  return false;  // Keeping a shape is optional.
}

void LoweredProgram::repair(Backend& backend) {
  auto old = std::make_unique<WholeExec>();
  old->instance = std::exchange(instance, backend.instantiate(program));
  program.params.forget_targets();
  damaged = false;
  backend.retire(std::move(old));
}

}  // namespace cudag::detail
