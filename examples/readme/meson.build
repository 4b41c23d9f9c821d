readme = executable('readme', 'readme.cu', cuda_args: program_cuda_args, dependencies: program_deps)
if wanted['tests']
  # The program takes no options, and runs on the GPU if there is one.
  test('readme', readme, suite: ['cpu', 'gpu'], is_parallel: false)
endif
