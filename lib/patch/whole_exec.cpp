#include "patch/whole_exec.hpp"

#include "program/release_resources.hpp"

namespace cudag::detail {

bool Compiled::put_aside(Backend& backend) noexcept try {
  if (damaged || !instance) return false;
  instance->suspend();
  backend.retire(strip(program));
  return true;
} catch (...) {
  return false;  // Keeping a shape is optional.
}

void Compiled::repair(Backend& backend) {
  auto old = std::make_unique<Shape>();
  old->instance = std::exchange(instance, backend.instantiate(program));
  program.params.forget_targets();
  damaged = false;
  backend.retire(std::move(old));
}

}  // namespace cudag::detail
