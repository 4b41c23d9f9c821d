foreach folder : ['jacobi', 'picture', 'readme', 'relink', 'search', 'tutorial']
  subdir(folder)
endforeach

blas = cuda_libraries['cublas']
if blas.found()
  any_batch = executable(
    'decoder-any-batch',
    'decoder/any_batch.cu',
    cuda_args: program_cuda_args,
    dependencies: [program_deps, blas],
  )
  flames = []
  foreach name, needs : {'in_streams': [], 'recorded': cudag_intercept_dep}
    flames += executable(
      'flame-' + name.replace('_', '-'),
      'flame' / name + '.cu',
      cuda_args: program_cuda_args,
      dependencies: [program_deps, blas, needs],
    )
  endforeach
  if wanted['tests']
    test('decoder-any-batch (gpu)', any_batch, args: '--quick', suite: 'gpu', is_parallel: false, timeout: 300)
    test('flame (gpu)', find_program('flame/same_bits'), args: flames, suite: 'gpu', is_parallel: false)
  endif
endif

# The pipelines, each with what it needs beyond the CUDA runtime. One that lacks something is left out.
pipelines = {
  'decoder': [blas],
  'conjugate_gradients': [blas, cuda_libraries['cusparse']],
  'signal_stream': [cuda_libraries['cufft']],
  'many_devices': [],
  'all_reduce': [cuda_libraries['nccl'], dependency('mpi', language: 'cpp', required: false)],
}
foreach name, needs : pipelines
  complete = true
  foreach need : needs
    complete = complete and need.found()
  endforeach
  if not complete
    message('Leaving out the example @0@, for want of an optional dependency'.format(name))
    continue
  endif
  pipeline = executable(
    name.replace('_', '-'),
    name / name + '.cu',
    cuda_args: program_cuda_args,
    dependencies: [program_deps, needs],
  )
  if wanted['tests']
    test(name + ' (gpu)', pipeline, args: '--quick', suite: 'gpu', is_parallel: false, timeout: 300)
  endif
endforeach
