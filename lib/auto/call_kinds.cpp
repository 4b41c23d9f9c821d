#include "auto/call_kinds.hpp"

#include <algorithm>
#include <initializer_list>

namespace cudag::detail {
namespace {

bool starts_with_any(std::string_view name, std::initializer_list<std::string_view> starts) noexcept {
  return std::ranges::any_of(starts, [name](std::string_view start) { return name.starts_with(start); });
}

/// These neither queue work, wait for it nor look at it, and change nothing that a held launch depends on.
bool is_harmless_call(std::string_view name) noexcept {
  return name == "cudaGetDevice" || name == "cuCtxGetCurrent" ||
         starts_with_any(
             name,
             {"__cudaPushCallConfiguration", "__cudaPopCallConfiguration", "__cudaGetKernel",
              "__cudaInitModule", "cudaGetLastError", "cudaPeekAtLastError", "cudaGetErrorName",
              "cudaGetErrorString", "cudaGetDeviceCount", "cudaGetDeviceProperties", "cudaDeviceGetAttribute",
              "cudaFuncGetAttributes", "cudaOccupancy", "cudaPointerGetAttributes", "cudaGetFuncBySymbol",
              "cudaDriverGetVersion", "cudaRuntimeGetVersion", "cuGetError"});
}

}  // namespace

CallKind kind_of_call(std::string_view name) noexcept {
  if (is_harmless_call(name)) return CallKind::harmless;
  if (name == "__cudaRegisterFatBinary") return CallKind::registers_code;
  if (name == "dlsym" || name == "dlvsym") return CallKind::finds_symbol;
  if (name == "dlopen" || name == "dlmopen") return CallKind::loads_object;
  if (name == "cudaFree" || name == "cudaSetDevice" || starts_with_any(name, {"cudaMalloc", "cudaHostAlloc"}))
    return CallKind::starts_context;
  if (starts_with_any(
          name, {"cudaStreamCreateWith", "cuStreamCreate", "cuGreenCtx", "cudaExecutionCtx", "cuCtxCreate",
                 "cudaIpc", "cuIpc", "cudaMemPoolExport", "cuMemPoolExport", "cudaDeviceEnablePeerAccess",
                 "cuCtxEnablePeerAccess", "cudaMemcpyPeer", "cudaMemcpy3DPeer", "cudaMemPoolSetAccess",
                 "cuMemExport", "cuMemGetHandleForAddressRange"}))
    return CallKind::adds_other_streams;
  if (starts_with_any(
          name, {"cudaFuncSet", "cuFuncSet", "cudaKernelSet", "cuKernelSet", "cudaDeviceSet", "cudaThreadSet",
                 "cuCtxSetLimit", "cuCtxSetCacheConfig", "cuCtxSetSharedMemConfig"}))
    return CallKind::changes_kernels;
  if (starts_with_any(name, {"cudaLibraryUnload", "cuLibraryUnload", "cuModuleUnload", "__cudaUnregister"}))
    return CallKind::unloads_code;
  if (starts_with_any(name, {"cudaDeviceReset", "cudaThreadExit", "cuDevicePrimaryCtxReset", "cuCtxDestroy"}))
    return CallKind::ends_context;
  if (starts_with_any(name, {"cudaGetDriverEntryPoint", "cuGetProcAddress"}))
    return CallKind::looks_up_function;
  if (starts_with_any(name, {"cudaGetExportTable", "cuGetExportTable", "__cudaGetProcAddress"}))
    return CallKind::gives_hidden_access;
  return name.find("Launch") != std::string_view::npos ? CallKind::launches : CallKind::ordinary;
}

bool is_cuda_library(std::string_view path) noexcept {
  return starts_with_any(
      path.substr(path.rfind('/') + 1),
      {"libcuda.so",        "libcudadebugger", "libcudart",      "libcublas",
       "libcudnn",          "libcudss",        "libcufft",       "libcufile",
       "libcupti",          "libcurand",       "libcusolver",    "libcusparse",
       "libcutensor",       "libnccl",         "libnpp",         "libnvblas",
       "libnvfatbin",       "libnvJitLink",    "libnvjpeg",      "libnvrtc",
       "libnvidia-gpucomp", "libnvidia-ml",    "libnvidia-nvvm", "libnvidia-ptxjitcompiler"});
}

}  // namespace cudag::detail
