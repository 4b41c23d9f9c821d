# A minimal toolkit has neither library, and then the one test that needs them is left out.
solvers = [cuda_libraries['cublas'], cuda_libraries['cusolver']]
has_solvers = solvers[0].found() and solvers[1].found()

test_programs += {
  'name': 'order_test',
  'cu': files(
    'cholesky_test.cu',
    'concurrent_test.cu',
    'hazards_test.cu',
    'order_by_data_test.cu',
    'random_check_test.cu',
    'random_order_test.cu',
    'unknown_accesses_test.cu',
  ),
  'included': files('cholesky.hpp', 'random_program.hpp', 'samples.hpp'),
  'dependencies': solvers,
  'options': {'cuda_args': program_cuda_args + (has_solvers ? ['-DCUDAG_TEST_SOLVERS'] : [])},
}
