#include "runtime/function.hpp"

#include <algorithm>
#include <cudag/kernel.hpp>
#include <mutex>

#include "graph/symbols.hpp"
#include "runtime/context.hpp"

namespace cudag {
namespace detail {
namespace {

int attribute_of(CUfunction function, CUfunction_attribute attribute) {
  int value = 0;
  cu::FuncGetAttribute(&value, attribute, function);
  return value;
}

Parameter untyped(std::size_t offset, std::size_t size) noexcept {
  return {.offset = static_cast<std::uint32_t>(offset), .size = static_cast<std::uint32_t>(size)};
}

}  // namespace

Function::~Function() {
  for (const auto* loaded = loaded_.load(); loaded != nullptr;) delete std::exchange(loaded, loaded->next);
}

const LoadedFunction& Function::load(int device) const {
  const DeviceScope scope{device};
  auto loaded = std::make_unique<LoadedFunction>();
  CUfunction handle = find(device);
  cu::FuncLoad(handle);
  loaded->device = device;
  loaded->handle = handle;
  loaded->max_threads = attribute_of(handle, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  loaded->static_shared_bytes = attribute_of(handle, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  if (limits_of(device).major >= 9) {
    constexpr int first_that_waits = 90;
    loaded->waits_for_predecessor =
        is_for_each() && attribute_of(handle, CU_FUNC_ATTRIBUTE_PTX_VERSION) >= first_that_waits;
    loaded->required_cluster = {attribute_of(handle, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH),
                                attribute_of(handle, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT),
                                attribute_of(handle, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH)};
  }
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    std::size_t offset = 0;
    std::size_t size = 0;
    cu::FuncGetParamInfo(handle, i, &offset, &size);
    loaded->layout.push_back(untyped(offset, size));
    loaded->same_layout = loaded->same_layout && offset == parameters[i].offset && size <= parameters[i].size;
  }
  loaded->bytes = end_of(loaded->layout);

  // Two threads may both get here. Their entries are equal, so both may stay.
  loaded->next = loaded_.load(std::memory_order_acquire);
  while (!loaded_.compare_exchange_weak(loaded->next, loaded.get(), std::memory_order_acq_rel)) {
  }
  return *loaded.release();
}

void Function::raise(int device, CUfunction_attribute attribute, int value) const {
  CUfunction handle = on(device).handle;
  if (attribute_of(handle, attribute) >= value) return;
  static std::mutex mutex;
  const std::scoped_lock lock{mutex};
  if (attribute_of(handle, attribute) < value) cu::FuncSetAttribute(handle, attribute, value);
}

std::vector<Parameter> parameters_of(CUfunction function) {
  std::vector<Parameter> parameters;
  for (;;) {
    std::size_t offset = 0;
    std::size_t size = 0;
    // The driver has no count, only an error past the last.
    const CUresult result = cu::FuncGetParamInfo.attempt(function, parameters.size(), &offset, &size);
    if (result == CUDA_ERROR_INVALID_VALUE) return parameters;
    if (result != CUDA_SUCCESS) fail_driver("cuFuncGetParamInfo", result);
    parameters.push_back(untyped(offset, size));
  }
}

}  // namespace detail

std::string Kernel::name() const { return detail::as<detail::Function>(routine_).name(); }

cudaFunction_t Kernel::native_handle() const {
  return detail::as<detail::Function>(routine_).on(Device::current().ordinal()).handle;
}

}  // namespace cudag
