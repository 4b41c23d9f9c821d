test_programs += {
  'name': 'fault_test',
  'cu': files('backend_failure_test.cu', 'out_of_memory_test.cu', 'recorder_heap_test.cu'),
  'included': files(
    'broadcasting_backend.hpp',
    'failing_backend.hpp',
    'failing_heap.hpp',
    'results.hpp',
    'wrapped_backend.hpp',
  ),
  'sources': files('failing_heap.cpp'),
  'dependencies': dependency('dl'),
  'options': library_inside,
}
test_programs += {
  'name': 'inside_test',
  'sources': files(
    'backlog_test.cpp',
    'broadcast_test.cpp',
    'declared_types_test.cpp',
    'kernel_names_test.cpp',
    'patterns_test.cpp',
  ),
  'dependencies': dependency('dl'),
  'options': library_inside,
  'suites': ['cpu'],
}
