#include "backends/owned_graph.hpp"

#include <cstdlib>
#include <mutex>
#include <shared_mutex>

namespace cudag::detail {
namespace {

/// Null unless compute-sanitizer started this process. Never destroyed, since execs outlive `main`.
std::shared_mutex* sanitizer_turns() {
  static auto* const turns =
      secure_getenv("NV_SANITIZER_INJECTION_PORT_BASE") != nullptr ? new std::shared_mutex : nullptr;
  return turns;
}

template <class Lock>
Lock take_turn() {
  std::shared_mutex* turns = sanitizer_turns();
  return turns != nullptr ? Lock{*turns} : Lock{};
}

}  // namespace

CUresult launch_exec(CUgraphExec exec, CUstream stream) {
  const auto turn = take_turn<std::shared_lock<std::shared_mutex>>();
  return cu::GraphLaunch.attempt(exec, stream);
}

void upload_exec(CUgraphExec exec, CUstream stream) {
  const auto turn = take_turn<std::shared_lock<std::shared_mutex>>();
  cu::GraphUpload(exec, stream);
}

void destroy_exec(CUgraphExec exec) {
  const auto turn = take_turn<std::unique_lock<std::shared_mutex>>();
  cu::GraphExecDestroy(exec);
}

}  // namespace cudag::detail
