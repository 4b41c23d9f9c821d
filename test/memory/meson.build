test_programs += {
  'name': 'memory_test',
  'cpp': files(
    'accessed_by_test.cpp',
    'borrow_test.cpp',
    'buffer_test.cpp',
    'managed_buffer_test.cpp',
    'stream_order_test.cpp',
  ),
}
