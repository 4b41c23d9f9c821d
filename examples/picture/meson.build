picture = executable('picture', 'picture.cu', cuda_args: program_cuda_args, dependencies: program_deps)
if wanted['tests']
  test('picture (cpu)', picture, suite: 'cpu')
  test('picture (gpu)', picture, args: '--profile', suite: 'gpu', is_parallel: false)
endif
