test_programs += {
  'name': 'inspect_test',
  'cu': files('diff_test.cu', 'measure_updates_test.cu', 'names_test.cu', 'picture_test.cu', 'print_test.cu', 'profile_test.cu'),
  'cpp': files('flush_l2_test.cpp', 'measure_test.cpp'),
  'included': files('pictures.hpp', 'text.hpp'),
}

# Without NVTX's header the library marks no ranges.
if cpp.has_header('nvtx3/nvToolsExt.h', dependencies: cuda_headers)
  nvtx_tool = shared_module('nvtx_tool', 'nvtx_tool.cpp', dependencies: cuda_headers)
  test(
    'nvtx (cpu)',
    executable('nvtx_test', 'nvtx_test.cpp', dependencies: [cudag_dep, dependency('dl')]),
    env: {'NVTX_INJECTION64_PATH': nvtx_tool.full_path()},
    depends: nvtx_tool,
    suite: 'cpu',
  )
endif
