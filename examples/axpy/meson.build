axpy = executable('axpy', 'axpy.cu', cuda_args: program_cuda_args, dependencies: program_deps)
if wanted['tests']
  test('axpy', axpy, suite: 'cpu')
endif
