search = executable(
  'search',
  'search.cu',
  'network.cpp',
  cuda_args: program_cuda_args,
  dependencies: [program_deps, dependency('boost')],
)
if wanted['tests']
  test('search (cpu)', search, args: '--host', suite: 'cpu', timeout: 300)
  test('search (gpu)', search, args: '--gpu', suite: 'gpu', is_parallel: false, timeout: 300)
endif
