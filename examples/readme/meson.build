readme = executable('readme', 'readme.cu', cuda_args: program_cuda_args, dependencies: program_deps)
if wanted['tests']
  test('readme (cpu)', readme, args: '--host', suite: 'cpu')
  test('readme (gpu)', readme, args: '--gpu', suite: 'gpu', is_parallel: false)
endif
