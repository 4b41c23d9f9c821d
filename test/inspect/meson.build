inspect_args = []
inspect_deps = [test_support, dependency('boost'), dependency('range-v3')]
# A minimal toolkit has neither library, and then the one test that needs them is left out.
solvers = dependency('cuda', modules: ['cublas', 'cusolver'], required: false)
if solvers.found()
  inspect_args += '-DCUDAG_TEST_SOLVERS'
  inspect_deps += solvers
endif

test_programs += {
  'exe': executable(
    'inspect_test',
    files('boost_graph_test.cpp', 'data_order_test.cu', 'looking_test.cu'),
    cuda_args: program_cuda_args + inspect_args,
    dependencies: inspect_deps,
  ),
  'suites': ['cpu', 'gpu'],
}
