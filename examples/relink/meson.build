heat = executable('heat', 'heat.cu', cuda_args: ['-std=c++17', gencode_args, nvcc_werror_args], dependencies: cuda_runtime)
heat_auto = executable(
  'heat-auto',
  objects: heat.extract_all_objects(recursive: false),
  dependencies: [cuda_runtime, cudag_auto_dep],
)
if wanted['tests']
  test('relink (gpu)', find_program('../../scripts/compare-auto'), args: [heat, heat_auto], suite: 'gpu', is_parallel: false)
endif
