#include "kernels/function.hpp"

#include <algorithm>
#include <cudag/device.hpp>
#include <cudag/kernel.hpp>
#include <mutex>

#include "driver/context.hpp"
#include "kernels/declared_types.hpp"
#include "support/fail.hpp"
#include "support/wording.hpp"

namespace cudag {
namespace detail {
namespace {

Parameter untyped(std::size_t offset, std::size_t size) noexcept {
  return {.offset = static_cast<std::uint32_t>(offset), .size = static_cast<std::uint32_t>(size)};
}

/// The kernel that `function` is the loaded form of, or null. The driver reveals it only in the parameters of
/// a kernel node, so this makes a temporary graph.
CUkernel kernel_of(const LoadedFunction& function) {
  std::vector<std::byte> zeros(function.bytes);
  std::vector<void*> arguments(function.layout.size(), zeros.data());
  const Dim grid = function.required_cluster.volume() != 0 ? function.required_cluster : Dim{};
  CUDA_KERNEL_NODE_PARAMS launch{function.handle,  grid.x,  grid.y,  grid.z, 1, 1, 1, 0,
                                 arguments.data(), nullptr, nullptr, nullptr};
  CUgraph graph = nullptr;
  CUgraphNode node = nullptr;
  cu::GraphCreate(&graph, 0);
  if (cu::GraphAddKernelNode.attempt(&node, graph, nullptr, 0, &launch) == CUDA_SUCCESS)
    cu::GraphKernelNodeGetParams.quietly(node, &launch);
  cu::GraphDestroy(graph);
  return launch.kern;
}

/// Held while an attribute is set, so that two threads which each raise one leave the higher value.
constinit std::mutex setting_attributes;

CUresult set_attribute_of(const LoadedFunction& function, CUfunction_attribute attribute, int value) {
  // Set the attribute on the `CUkernel` if possible, as the runtime does. A value that is set on the
  // `CUfunction` would override the runtime's later settings for good.
  CUkernel kernel = kernel_of(function);
  const CUresult result = kernel != nullptr
                              ? cu::KernelSetAttribute.attempt(attribute, value, kernel, function.device)
                              : CUDA_SUCCESS;
  if (result != CUDA_SUCCESS || (kernel != nullptr && attribute_of(function.handle, attribute) == value))
    return result;
  return cu::FuncSetAttribute.attempt(function.handle, attribute, value);
}

}  // namespace

int attribute_of(CUfunction function, CUfunction_attribute attribute) {
  int value = 0;
  cu::FuncGetAttribute(&value, attribute, function);
  return value;
}

bool can_wait(CUfunction function) {
  constexpr int first_that_waits = 90;
  return attribute_of(function, CU_FUNC_ATTRIBUTE_PTX_VERSION) >= first_that_waits;
}

Dim required_cluster_of(CUfunction function, int device) {
  if (Device{device}.compute_capability().major < 9) return {0, 0, 0};
  // A size counts only once all three extents are set.
  const int width = attribute_of(function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH);
  if (width == 0) return {0, 0, 0};
  return {width, attribute_of(function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT),
          attribute_of(function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH)};
}

int LoadedFunction::threads_of(Dim block) const {
  const auto most = static_cast<unsigned>(max_threads);
  if (std::max({block.x, block.y, block.z}) > most || block.volume() > most || block.volume() == 0) {
    fail(Errc::bad_argument, "its block is ", block.x, " x ", block.y, " x ", block.z, ", and can have 1 to ",
         most, " threads on device ", device);
  }
  return static_cast<int>(block.volume());
}

std::size_t LoadedFunction::most_shared_bytes() const {
  return static_cast<std::size_t>(Device{device}.attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin) -
                                  static_shared_bytes);
}

int LoadedFunction::blocks_per_multiprocessor(Dim block, std::size_t shared_bytes) const {
  int blocks = 0;
  cu::OccupancyMaxActiveBlocksPerMultiprocessor(&blocks, handle, static_cast<int>(block.volume()),
                                                shared_bytes);
  return blocks;
}

Function::~Function() {
  for (const auto* loaded = loaded_.load(); loaded != nullptr;) delete std::exchange(loaded, loaded->next);
}

const LoadedFunction& Function::now_on(int device) const {
  const LoadedFunction& known = on(device);
  return required_cluster_of(known.handle, device) == known.required_cluster ? known : load(device);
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
  if (Device{device}.compute_capability().major >= 9) {
    loaded->can_wait = can_wait(handle);
    loaded->has_constants = attribute_of(handle, CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES) != 0;
    loaded->cluster_must_be_set = attribute_of(handle, CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET) != 0;
    loaded->required_cluster = required_cluster_of(handle, device);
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
  loaded->next = loaded_.load(std::memory_order_relaxed);
  while (!loaded_.compare_exchange_weak(loaded->next, loaded.get(), std::memory_order_acq_rel)) {
  }
  return *loaded.release();
}

void Function::allow_shared_bytes(int device, std::size_t bytes) const {
  if (const std::size_t most = on(device).most_shared_bytes(); bytes > most) {
    fail(Errc::bad_argument, "it needs ", bytes, " bytes of dynamic shared memory, and a block on device ",
         device, " can have ", most);
  }
  // Check the limit for small sizes too, since a library may have lowered the limit to what its
  // last launch needed.
  raise(device, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, static_cast<int>(bytes));
}

void Function::allow_cluster(int device, Dim cluster) const {
  constexpr std::size_t largest_portable = 8;
  constexpr std::size_t largest = 16;
  const std::size_t blocks = cluster.volume();
  if (Device{device}.compute_capability().major < 9)
    fail(Errc::unsupported, "clusters need compute capability 9.0, which device ", device, " lacks");
  if (blocks > largest)
    fail(Errc::bad_argument, "its cluster has ", blocks, " blocks, and the limit is ", largest);
  if (blocks > largest_portable) raise(device, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
}

void Function::raise(int device, CUfunction_attribute attribute, int value) const {
  const DeviceScope scope{device};
  CUfunction handle = on(device).handle;
  if (attribute_of(handle, attribute) >= value) return;
  const std::scoped_lock lock{setting_attributes};
  if (attribute_of(handle, attribute) >= value) return;
  const CUresult result = set_attribute_of(on(device), attribute, value);
  if (result != CUDA_SUCCESS) fail_driver("cuFuncSetAttribute", result);
}

CUresult Function::set(int device, CUfunction_attribute attribute, int value) const {
  const LoadedFunction& function = on(device);
  const std::scoped_lock lock{setting_attributes};
  return set_attribute_of(function, attribute, value);
}

bool same_kernel(const Resource& a, const Resource& b) {
  if (a.same_as(b)) return true;
  const auto& first = static_cast<const Function&>(a);
  const auto& second = static_cast<const Function&>(b);
  if (first.captured_on().has_value() == second.captured_on().has_value()) return false;
  const int device = first.captured_on().value_or(second.captured_on().value_or(0));
  try {
    return first.on(device).handle == second.on(device).handle;
  } catch (const Error&) {
    return false;  // A kernel that cannot be loaded on that device is not the one captured there.
  }
}

std::vector<Parameter> parameters_of(CUfunction function) {
  std::vector<Parameter> parameters;
  for (;;) {
    std::size_t offset = 0;
    std::size_t size = 0;
    // The driver gives no parameter count, and only reports an error past the last parameter.
    const CUresult result = cu::FuncGetParamInfo.attempt(function, parameters.size(), &offset, &size);
    if (result == CUDA_ERROR_INVALID_VALUE) break;
    if (result != CUDA_SUCCESS) fail_driver("cuFuncGetParamInfo", result);
    parameters.push_back(untyped(offset, size));
  }
  const char* mangled = nullptr;
  cu::FuncGetName(&mangled, function);
  note_declared_types(symbol_name(mangled), parameters);
  return parameters;
}

}  // namespace detail

std::string Kernel::name() const { return detail::as<detail::Function>(routine_).name(); }

cudaFunction_t Kernel::native_handle() const {
  return detail::as<detail::Function>(routine_).on(Device::current().ordinal()).handle;
}

}  // namespace cudag
