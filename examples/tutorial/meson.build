tutorial = executable('tutorial', 'tutorial.cu', cuda_args: program_cuda_args, dependencies: program_deps)
if wanted['tests']
  test('tutorial (cpu)', tutorial, args: '--host', suite: 'cpu')
  test('tutorial (gpu)', tutorial, args: '--gpu', suite: 'gpu', is_parallel: false)
endif
