# These reach inside the library, so they take the objects instead of the exported symbols.
library_inside = {
  'objects': cudag.extract_all_objects(recursive: false),
  'include_directories': include_directories('../../lib'),
  'dependencies': [test_support, dependency('dl')],
}
test_programs += {
  'exe': executable('fault_test', 'failing_heap.cpp', 'fault_test.cu', cuda_args: program_cuda_args, kwargs: library_inside),
  'suites': ['cpu', 'gpu'],
}
test_programs += {
  'exe': executable('inside_test', 'broadcast_test.cpp', 'patterns_test.cpp', kwargs: library_inside),
  'suites': ['cpu'],
}
