test_programs += {
  'name': 'program_test',
  'cu': files(
    'derived_values_test.cu',
    'param_test.cu',
  ),
  'cpp': files('buffer_order_test.cpp', 'conditions_test.cpp'),
}
