test_programs += {
  'name': 'exec_test',
  'cu': files(
    'lifetime_test.cu',
    'native_graph_test.cu',
    'place_test.cu',
    'programs_test.cu',
    'queued_launches_test.cu',
    'soak_test.cu',
    'threads_test.cu',
  ),
}
