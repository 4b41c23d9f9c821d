#include "batch/runtime_launch.hpp"

#include <bit>
#include <cudag/device.hpp>

#include "driver/context.hpp"
#include "graph/resolve_in_line.hpp"
#include "kernels/launch_attributes.hpp"

namespace cudag::detail {

CUfunction function_of(const RuntimeLaunch& launch) {
  CUfunction function = nullptr;
  if (launch.kernel == nullptr) return nullptr;
  if (launch.look_up == nullptr) {
    auto* kernel = static_cast<CUkernel>(const_cast<void*>(launch.kernel));
    return cu::KernelGetFunction.attempt(&function, kernel) == CUDA_SUCCESS ? function : nullptr;
  }
  if (launch.errors.peek() != cudaSuccess) return nullptr;
  if (launch.look_up(&function, launch.kernel) == cudaSuccess) return function;
  launch.errors.take();
  return nullptr;
}

[[gnu::hot]] bool pack_arguments(const RuntimeLaunch& launch, std::span<const Parameter> layout,
                                 std::byte* out) noexcept {
  if (launch.arguments == nullptr) return layout.empty();
  for (std::size_t i = 0; i < layout.size(); ++i) {
    if (launch.arguments[i] == nullptr) return false;
    copy_few(static_cast<const std::byte*>(launch.arguments[i]), layout[i].size, out + layout[i].offset);
  }
  return true;
}

bool is_plain_stream(CUstream stream, int device) {
  if (context_of_stream(stream) != context_of(device)) return false;
  NativeAttributes attributes;
  LaunchConfig unused;
  for (const auto id : {CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW, CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN,
                        CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP}) {
    if (id != CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW && Device{device}.compute_capability().major < 9)
      break;
    CUlaunchAttributeValue value{};
    if (cu::StreamGetAttribute.attempt(stream, id, &value) == CUDA_SUCCESS)
      attributes.set(id, std::bit_cast<cudaLaunchAttributeValue>(value), unused);
  }
  return attributes.empty();
}

}  // namespace cudag::detail
