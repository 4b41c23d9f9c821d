test_programs += {
  'name': 'kinds_test',
  'cu': files(
    'allocation_test.cu',
    'conditional_test.cu',
    'copy_fill_test.cu',
    'event_test.cu',
    'for_each_test.cu',
    'host_node_test.cu',
    'kernel_test.cu',
    'launch_options_test.cu',
    'memory_operation_test.cu',
    'repeat_test.cu',
    'sizes_test.cu',
    'value_at_test.cu',
  ),
  'cpp': files('deep_packs_test.cpp', 'prefetch_test.cpp', 'task_argument_test.cpp'),
}
