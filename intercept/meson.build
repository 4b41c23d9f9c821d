# The functions that wrappers.cpp wraps, for both packages.
wrapped_calls = []
foreach call : ['cudaMemset', 'cudaMemcpy', 'cudaMemcpyToSymbol', 'cudaMemcpyFromSymbol']
  wrapped_calls += [call, call + '_ptds']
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
  wrapped_calls += [call, call + '_ptsz']
endforeach
foreach call : [
  'cudaEventSynchronize',
  'cudaEventQuery',
  'cudaEventDestroy',
  'cudaMalloc',
  'cudaMallocHost',
  'cudaHostAlloc',
  'cudaFree',
  'cudaFreeHost',
  'cudaStreamDestroy',
  'cudaDeviceSynchronize',
  'cudaFuncSetAttribute',
  'cudaGraphGetNodes',
  'cudaGraphGetRootNodes',
  'cudaGraphGetEdges',
  'cudaGraphGetEdges_v2',
  'cudaGraphClone',
  'cudaGraphDebugDotPrint',
  'cudaGraphRetainUserObject',
]
  wrapped_calls += call
endforeach

# cudag-auto wraps all the others too. scripts/list-runtime-functions writes that list, after the newest version in it.
runtime_functions = fs.read('runtime_functions.txt').split()
thunked_calls = []
foreach call : runtime_functions
  if call.contains('cuda') and call not in wrapped_calls
    thunked_calls += call
  endif
endforeach
configure_file(
  input: 'runtime_functions.hpp.in',
  output: 'runtime_functions.hpp',
  configuration: {'newest': runtime_functions[0], 'thunked': ', '.join(thunked_calls)},
)
if host_machine.cpu_family() != 'x86_64'
  thunked_calls = []
endif

# Always static, and bound within its object, so that each program or shared object wraps its own copy of the CUDA runtime.
intercept = static_library(
  'cudag-intercept',
  ['auto.cpp', 'intercept.cpp', 'wrappers.cpp'],
  include_directories: public_include,
  dependencies: cuda_headers,
  gnu_symbol_visibility: 'hidden',
  pic: true,
  # Each package takes its own object from the archive.
  override_options: ['cpp_std=c++20', 'unity=off', 'b_lto=false'],
  install: not meson.is_subproject(),
)

package_wraps = {}
package_deps = {}
foreach name, calls : {'intercept': wrapped_calls, 'auto': wrapped_calls + thunked_calls}
  # These make the linker take the objects wherever the archive stands among the others.
  wraps = ['--undefined=cudag_start_' + name, '--undefined=__wrap_cudaLaunchKernel']
  foreach call : calls
    wraps += '--wrap=' + call
  endforeach
  link_args = []
  foreach wrap : wraps
    link_args += '-Wl,' + wrap
  endforeach
  package_wraps += {name: wraps}
  package_deps += {name: declare_dependency(link_with: [intercept, cudag], link_args: link_args, dependencies: cudag_dep)}
  meson.override_dependency('cudag-' + name, package_deps[name])
endforeach
cudag_intercept_dep = package_deps['intercept']
cudag_auto_dep = package_deps['auto']
