#include "patch/lowered_program.hpp"

#include "program/release_resources.hpp"

namespace cudag::detail {
namespace {

struct DamagedInstance final : Retired {
  std::unique_ptr<Instance> instance;
};

}  // namespace

bool LoweredProgram::suspend(Backend& backend) noexcept try {
  if (damaged || !instance) return false;
  instance->suspend();
  backend.retire(release_resources(program));
  return true;
} catch (...) {
  return false;  // Caching is optional.
}

void LoweredProgram::repair(Backend& backend) {
  auto old = std::make_unique<DamagedInstance>();
  old->instance = std::exchange(instance, backend.instantiate(program));
  program.params.forget_targets();
  damaged = false;
  backend.retire(std::move(old));
}

}  // namespace cudag::detail
