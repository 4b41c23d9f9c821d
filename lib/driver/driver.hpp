#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>

#include <atomic>
#include <cudag/detail/call_site.hpp>
#include <string>

namespace cudag::detail {

/// The driver's name and explanation for `result`.
std::string describe(CUresult result);

[[noreturn]] void fail_driver(const char* call, CUresult result);

/// The address of a driver function at one version of its signature. Throws `Errc::no_device`
/// without a driver, and `Errc::unsupported` if the driver is too old to have it.
void* find_entry_point(const char* name, int version);

/// The number of devices. The first call loads the driver, if there is one.
int device_count() noexcept;

/// Throws `Errc::no_device`, saying how many devices there are and why, unless `device` is one.
void check_device(int device);

/// Set by cudag-auto, which must send the launches that it holds before the library's own driver calls.
inline constinit std::atomic<void (*)(CallSite&) noexcept> before_driver_call{nullptr};

/// A driver function that is looked up when first called, since the library does not link the driver.
template <class Function>
class EntryPoint;

template <class... P>
class EntryPoint<CUresult (*)(P...)> {
 public:
  constexpr EntryPoint(const char* name, int version) noexcept : site_{nullptr, name}, version_{version} {}

  /// Throws `Errc::driver` unless the call succeeds.
  void operator()(P... args) {
    if (const CUresult result = attempt(args...); result != CUDA_SUCCESS) fail_driver(site_.name, result);
  }

  [[nodiscard]] CUresult attempt(P... args) {
    Function function = function_.load(std::memory_order_relaxed);
    if (function == nullptr) {
      function = reinterpret_cast<Function>(find_entry_point(site_.name, version_));
      function_.store(function, std::memory_order_relaxed);
    }
    if (const auto hook = before_driver_call.load(std::memory_order_relaxed)) [[unlikely]]
      hook(site_);
    return function(args...);
  }

  /// Calls the function and ignores any failure. This is for destructors, which may run after a fault or
  /// after the driver has shut down.
  void quietly(P... args) noexcept {
    try {
      static_cast<void>(attempt(args...));
    } catch (...) {  // NOLINT(bugprone-empty-catch): there is nobody to tell.
    }
  }

 private:
  using Function = CUresult (*)(P...);

  CallSite site_;
  int version_;
  std::atomic<Function> function_{nullptr};
};

inline CUdeviceptr address(const void* pointer) noexcept { return reinterpret_cast<CUdeviceptr>(pointer); }
inline std::byte* pointer(CUdeviceptr address) noexcept {
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace cudag::detail

/// Declares `name` for the driver's `cu<name>`, with the signature that it got at `version`.
#define CUDAG_ENTRY_POINT(name, version) \
  inline constinit ::cudag::detail::EntryPoint<PFN_cu##name##_v##version> name { "cu" #name, version }

namespace cudag::detail::cu {
CUDAG_ENTRY_POINT(CtxFromGreenCtx, 12040);
CUDAG_ENTRY_POINT(CtxGetCurrent, 4000);
CUDAG_ENTRY_POINT(CtxGetDevice, 2000);
CUDAG_ENTRY_POINT(CtxGetFlags, 7000);
CUDAG_ENTRY_POINT(CtxGetStreamPriorityRange, 5050);
CUDAG_ENTRY_POINT(CtxSetCurrent, 4000);
CUDAG_ENTRY_POINT(CtxSynchronize, 2000);
CUDAG_ENTRY_POINT(DeviceCanAccessPeer, 4000);
CUDAG_ENTRY_POINT(DeviceGetAttribute, 2000);
CUDAG_ENTRY_POINT(DeviceGetGraphMemAttribute, 11040);
CUDAG_ENTRY_POINT(DeviceGetName, 2000);
CUDAG_ENTRY_POINT(DeviceGetUuid, 11040);
CUDAG_ENTRY_POINT(DeviceGraphMemTrim, 11040);
CUDAG_ENTRY_POINT(DevicePrimaryCtxGetState, 7000);
CUDAG_ENTRY_POINT(DevicePrimaryCtxRetain, 7000);
CUDAG_ENTRY_POINT(DeviceSetGraphMemAttribute, 11040);
CUDAG_ENTRY_POINT(DeviceTotalMem, 3020);
CUDAG_ENTRY_POINT(DriverGetVersion, 2020);
CUDAG_ENTRY_POINT(EventCreate, 2000);
CUDAG_ENTRY_POINT(EventDestroy, 4000);
CUDAG_ENTRY_POINT(EventElapsedTime, 2000);
CUDAG_ENTRY_POINT(EventQuery, 2000);
CUDAG_ENTRY_POINT(EventRecord, 2000);
CUDAG_ENTRY_POINT(EventSynchronize, 2000);
CUDAG_ENTRY_POINT(FuncGetAttribute, 2020);
CUDAG_ENTRY_POINT(FuncGetModule, 11000);
CUDAG_ENTRY_POINT(FuncGetName, 12030);
CUDAG_ENTRY_POINT(FuncGetParamInfo, 12040);
CUDAG_ENTRY_POINT(FuncLoad, 12040);
CUDAG_ENTRY_POINT(FuncSetAttribute, 9000);
CUDAG_ENTRY_POINT(GraphAddDependencies, 12030);
CUDAG_ENTRY_POINT(GraphAddKernelNode, 12000);
CUDAG_ENTRY_POINT(GraphAddNode, 12030);
CUDAG_ENTRY_POINT(GraphBatchMemOpNodeGetParams, 11070);
CUDAG_ENTRY_POINT(GraphChildGraphNodeGetGraph, 10000);
CUDAG_ENTRY_POINT(GraphClone, 10000);
CUDAG_ENTRY_POINT(GraphConditionalHandleCreate, 12030);
CUDAG_ENTRY_POINT(GraphCreate, 10000);
CUDAG_ENTRY_POINT(GraphDebugDotPrint, 11030);
CUDAG_ENTRY_POINT(GraphDestroy, 10000);
CUDAG_ENTRY_POINT(GraphDestroyNode, 10000);
CUDAG_ENTRY_POINT(GraphEventRecordNodeGetEvent, 11010);
CUDAG_ENTRY_POINT(GraphEventWaitNodeGetEvent, 11010);
CUDAG_ENTRY_POINT(GraphExecDestroy, 10000);
CUDAG_ENTRY_POINT(GraphExecKernelNodeSetParams, 12000);
CUDAG_ENTRY_POINT(GraphExecNodeSetParams, 12020);
CUDAG_ENTRY_POINT(GraphExecUpdate, 12000);
CUDAG_ENTRY_POINT(GraphGetEdges, 12030);
CUDAG_ENTRY_POINT(GraphGetNodes, 10000);
CUDAG_ENTRY_POINT(GraphHostNodeGetParams, 10000);
CUDAG_ENTRY_POINT(GraphInstantiateWithParams, 12000);
CUDAG_ENTRY_POINT(GraphKernelNodeGetAttribute, 11000);
CUDAG_ENTRY_POINT(GraphKernelNodeGetParams, 12000);
CUDAG_ENTRY_POINT(GraphKernelNodeSetAttribute, 11000);
CUDAG_ENTRY_POINT(GraphKernelNodeSetParams, 12000);
CUDAG_ENTRY_POINT(GraphLaunch, 10000);
CUDAG_ENTRY_POINT(GraphMemAllocNodeGetParams, 11040);
CUDAG_ENTRY_POINT(GraphMemFreeNodeGetParams, 11040);
CUDAG_ENTRY_POINT(GraphMemcpyNodeGetParams, 10000);
CUDAG_ENTRY_POINT(GraphMemsetNodeGetParams, 10000);
CUDAG_ENTRY_POINT(GraphNodeGetDependencies, 12030);
CUDAG_ENTRY_POINT(GraphNodeGetDependentNodes, 12030);
CUDAG_ENTRY_POINT(GraphNodeGetType, 10000);
CUDAG_ENTRY_POINT(GraphNodeSetEnabled, 11060);
CUDAG_ENTRY_POINT(GraphNodeSetParams, 12020);
CUDAG_ENTRY_POINT(GraphRetainUserObject, 11030);
CUDAG_ENTRY_POINT(GraphUpload, 11010);
CUDAG_ENTRY_POINT(KernelGetFunction, 12000);
CUDAG_ENTRY_POINT(KernelSetAttribute, 12000);
CUDAG_ENTRY_POINT(LaunchHostFunc, 10000);
CUDAG_ENTRY_POINT(LaunchKernel, 4000);
CUDAG_ENTRY_POINT(LaunchKernelEx, 11060);
CUDAG_ENTRY_POINT(MemAdvise, 12020);
CUDAG_ENTRY_POINT(MemAlloc, 3020);
CUDAG_ENTRY_POINT(MemAllocAsync, 11020);
CUDAG_ENTRY_POINT(MemAllocManaged, 6000);
CUDAG_ENTRY_POINT(MemFree, 3020);
CUDAG_ENTRY_POINT(MemFreeAsync, 11020);
CUDAG_ENTRY_POINT(MemFreeHost, 2000);
CUDAG_ENTRY_POINT(MemGetAddressRange, 3020);
CUDAG_ENTRY_POINT(MemGetInfo, 3020);
CUDAG_ENTRY_POINT(MemHostAlloc, 2020);
CUDAG_ENTRY_POINT(MemHostRegister, 6050);
CUDAG_ENTRY_POINT(MemHostUnregister, 4000);
CUDAG_ENTRY_POINT(MemPrefetchAsync, 12020);
CUDAG_ENTRY_POINT(MemRangeGetAttribute, 8000);
CUDAG_ENTRY_POINT(MemRelease, 10020);
CUDAG_ENTRY_POINT(MemRetainAllocationHandle, 11000);
CUDAG_ENTRY_POINT(Memcpy3DAsync, 3020);
CUDAG_ENTRY_POINT(MemcpyAsync, 4000);
CUDAG_ENTRY_POINT(MemsetD16Async, 3020);
CUDAG_ENTRY_POINT(MemsetD32Async, 3020);
CUDAG_ENTRY_POINT(MemsetD8Async, 3020);
CUDAG_ENTRY_POINT(ModuleEnumerateFunctions, 12040);
CUDAG_ENTRY_POINT(ModuleGetFunction, 2000);
CUDAG_ENTRY_POINT(ModuleGetFunctionCount, 12040);
CUDAG_ENTRY_POINT(ModuleGetGlobal, 3020);
CUDAG_ENTRY_POINT(ModuleLoadData, 2000);
CUDAG_ENTRY_POINT(ModuleLoadDataEx, 2010);
CUDAG_ENTRY_POINT(ModuleUnload, 2000);
CUDAG_ENTRY_POINT(OccupancyMaxActiveBlocksPerMultiprocessor, 6050);
CUDAG_ENTRY_POINT(OccupancyMaxActiveClusters, 11070);
CUDAG_ENTRY_POINT(OccupancyMaxPotentialBlockSize, 6050);
CUDAG_ENTRY_POINT(OccupancyMaxPotentialClusterSize, 11070);
CUDAG_ENTRY_POINT(PointerGetAttributes, 7000);
CUDAG_ENTRY_POINT(StreamBeginCapture, 10010);
CUDAG_ENTRY_POINT(StreamBeginCaptureToGraph, 12030);
CUDAG_ENTRY_POINT(StreamCopyAttributes, 11000);
CUDAG_ENTRY_POINT(StreamCreate, 2000);
CUDAG_ENTRY_POINT(StreamDestroy, 4000);
CUDAG_ENTRY_POINT(StreamEndCapture, 10000);
CUDAG_ENTRY_POINT(StreamGetAttribute, 11000);
CUDAG_ENTRY_POINT(StreamGetCaptureInfo, 12030);
CUDAG_ENTRY_POINT(StreamGetCtx, 12050);
CUDAG_ENTRY_POINT(StreamGetGreenCtx, 12040);
CUDAG_ENTRY_POINT(StreamGetId, 12000);
CUDAG_ENTRY_POINT(StreamGetPriority, 5050);
CUDAG_ENTRY_POINT(StreamIsCapturing, 10000);
CUDAG_ENTRY_POINT(StreamSynchronize, 2000);
CUDAG_ENTRY_POINT(StreamUpdateCaptureDependencies, 12030);
CUDAG_ENTRY_POINT(StreamWaitEvent, 3020);
CUDAG_ENTRY_POINT(ThreadExchangeStreamCaptureMode, 10010);
CUDAG_ENTRY_POINT(UserObjectCreate, 11030);
CUDAG_ENTRY_POINT(UserObjectRelease, 11030);
}  // namespace cudag::detail::cu
