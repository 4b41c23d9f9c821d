# Always static, and bound within its object, so that each program or shared object wraps its own copy of the CUDA runtime.
intercept = static_library(
  'cudag-intercept',
  'intercept.cpp',
  include_directories: public_include,
  dependencies: cuda_headers,
  gnu_symbol_visibility: 'hidden',
  pic: true,
  override_options: ['cpp_std=c++20'],
  install: not meson.is_subproject(),
)

# The first makes the linker take the archive's one object wherever the archive stands among the others.
intercept_wraps = ['--undefined=__wrap_cudaLaunchKernel']
foreach call : ['cudaMemset', 'cudaMemcpy', 'cudaMemcpyToSymbol', 'cudaMemcpyFromSymbol']
  intercept_wraps += ['--wrap=' + call, '--wrap=' + call + '_ptds']
endforeach
foreach call : [
  'cudaLaunchKernel',
  'cudaLaunchKernelExC',
  '__cudaLaunchKernel',
  'cudaStreamSetAttribute',
  'cudaStreamCopyAttributes',
  'cudaStreamGetCaptureInfo',
  'cudaStreamGetCaptureInfo_v2',
  'cudaStreamGetCaptureInfo_v3',
  'cudaEventRecord',
  'cudaEventRecordWithFlags',
  'cudaStreamWaitEvent',
  'cudaStreamSynchronize',
  'cudaStreamQuery',
  'cudaMemsetAsync',
  'cudaMallocAsync',
  'cudaFreeAsync',
  'cudaLaunchHostFunc',
  'cudaMemcpyAsync',
  'cudaMemcpyToSymbolAsync',
  'cudaMemcpy2DAsync',
]
  intercept_wraps += ['--wrap=' + call, '--wrap=' + call + '_ptsz']
endforeach
foreach call : [
  'cudaEventSynchronize',
  'cudaEventQuery',
  'cudaEventDestroy',
  'cudaFree',
  'cudaFreeHost',
  'cudaStreamDestroy',
  'cudaDeviceSynchronize',
  'cudaFuncSetAttribute',
]
  intercept_wraps += '--wrap=' + call
endforeach

intercept_link_args = []
foreach wrap : intercept_wraps
  intercept_link_args += '-Wl,' + wrap
endforeach
cudag_intercept_dep = declare_dependency(
  link_with: [intercept, cudag],
  link_args: intercept_link_args,
  dependencies: cudag_dep,
)
meson.override_dependency('cudag-intercept', cudag_intercept_dep)
