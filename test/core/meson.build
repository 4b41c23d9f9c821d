test_programs += {
  'exe': executable('core_test', files('first_program_test.cu'), cuda_args: program_cuda_args, dependencies: test_support),
  'suites': ['cpu', 'gpu'],
}
