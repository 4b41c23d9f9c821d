recorder_blas = cuda_libraries['cublas']
test_programs += {
  'name': 'recorder_test',
  'cu': files(
    'adaptive_test.cu',
    'pending_step_test.cu',
    'random_recorder_test.cu',
    'recorder_capture_test.cu',
    'recorder_memory_test.cu',
    'recorder_task_test.cu',
    'recorder_test.cu',
  ),
  'included': files('random_steps.hpp', 'step_kernels.hpp'),
  'dependencies': recorder_blas,
  'options': {'cuda_args': program_cuda_args + (recorder_blas.found() ? ['-DCUDAG_TEST_BLAS'] : [])},
}
# The same again, with its launches diverted.
test_programs += {
  'name': 'intercept_test',
  'objects_of': 'recorder_test',
  'sources': files('intercept_test.cu'),
  'dependencies': [recorder_blas, cudag_intercept_dep],
  'options': {'cuda_args': program_cuda_args + ['--default-stream=per-thread']},
  'suites': ['gpu'],
}
