jacobi = executable('jacobi', 'jacobi.cu', cuda_args: program_cuda_args, dependencies: program_deps)
if wanted['tests']
  test('jacobi (cpu)', jacobi, args: '--host', suite: 'cpu', timeout: 300)
  test('jacobi (gpu)', jacobi, args: '--gpu', suite: 'gpu', is_parallel: false, timeout: 300)
endif
