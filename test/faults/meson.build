# It reaches inside the library, so it takes the objects instead of the exported symbols.
test_programs += {
  'exe': executable(
    'fault_test',
    'failing_heap.cpp',
    'fault_test.cu',
    cuda_args: program_cuda_args,
    objects: cudag.extract_all_objects(recursive: false),
    include_directories: '../../lib',
    dependencies: [test_support, dependency('dl')],
  ),
  'suites': ['cpu', 'gpu'],
}
