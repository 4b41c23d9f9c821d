inspect_args = []
inspect_deps = [test_support, header_libraries]
# A minimal toolkit has neither library, and then the one test that needs them is left out.
solvers = dependency('cuda', modules: ['cublas', 'cusolver'], required: false)
if solvers.found()
  inspect_args += '-DCUDAG_TEST_SOLVERS'
  inspect_deps += solvers
endif

test_programs += {
  'exe': executable(
    'inspect_test',
    files('boost_graph_test.cpp', 'data_order_test.cu', 'looking_test.cu'),
    cuda_args: program_cuda_args + inspect_args,
    dependencies: inspect_deps,
  ),
  'suites': ['cpu', 'gpu'],
}

# Without NVTX's header the library marks no ranges.
if cpp.has_header('nvtx3/nvToolsExt.h', include_directories: cuda_include)
  nvtx_tool = shared_module('nvtx_tool', 'nvtx_tool.cpp', include_directories: cuda_include)
  test(
    'nvtx (cpu)',
    executable('nvtx_test', 'nvtx_test.cpp', dependencies: [cudag_dep, dependency('dl')]),
    env: {'NVTX_INJECTION64_PATH': nvtx_tool.full_path()},
    depends: nvtx_tool,
    suite: 'cpu',
  )
endif
