# A minimal toolkit has neither library, and then the one test that needs them is left out.
solvers = dependency('cuda', modules: ['cublas', 'cusolver'], required: false)

test_programs += {
  'name': 'order_test',
  'cu': files(
    'cholesky_test.cu',
    'hazards_test.cu',
    'order_by_data_test.cu',
    'random_order_test.cu',
    'unknown_accesses_test.cu',
  ),
  'included': files('cholesky.hpp', 'random_program.hpp', 'samples.hpp'),
  'dependencies': solvers,
  'options': {'cuda_args': program_cuda_args + (solvers.found() ? ['-DCUDAG_TEST_SOLVERS'] : [])},
}
