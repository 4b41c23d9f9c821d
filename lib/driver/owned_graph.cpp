#include "driver/owned_graph.hpp"

#include <cstdlib>
#include <mutex>
#include <shared_mutex>

namespace cudag::detail {
namespace {

/// Null unless compute-sanitizer started this process. Never destroyed, since execs outlive `main`.
std::shared_mutex* sanitizer_mutex() {
  static auto* const mutex =
      secure_getenv("NV_SANITIZER_INJECTION_PORT_BASE") != nullptr ? new std::shared_mutex : nullptr;
  return mutex;
}

template <class Lock>
Lock lock_if_sanitized() {
  std::shared_mutex* mutex = sanitizer_mutex();
  return mutex != nullptr ? Lock{*mutex} : Lock{};
}

}  // namespace

void launch_exec(CUgraphExec exec, CUstream stream, int device) {
  const auto lock = lock_if_sanitized<std::shared_lock<std::shared_mutex>>();
  const CUresult result = cu::GraphLaunch.attempt(exec, stream);
  // The driver would keep all the memory that it took in trying.
  if (result == CUDA_ERROR_OUT_OF_MEMORY) cu::DeviceGraphMemTrim.quietly(device);
  if (result != CUDA_SUCCESS) fail_driver("cuGraphLaunch", result);
}

void upload_exec(CUgraphExec exec, CUstream stream) {
  const auto lock = lock_if_sanitized<std::shared_lock<std::shared_mutex>>();
  cu::GraphUpload(exec, stream);
}

void destroy_exec(CUgraphExec exec) {
  const auto lock = lock_if_sanitized<std::unique_lock<std::shared_mutex>>();
  cu::GraphExecDestroy(exec);
}

}  // namespace cudag::detail
