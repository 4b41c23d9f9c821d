test_programs += {
  'name': 'plan_test',
  'cu': files(
    'buffer_swap_test.cu',
    'derived_values_test.cu',
    'disable_remove_test.cu',
    'match_test.cu',
    'padding_test.cu',
    'param_test.cu',
    'pieces_test.cu',
    'random_shapes_test.cu',
    'shape_cache_test.cu',
    'update_test.cu',
  ),
  'cpp': files('buffer_order_test.cpp', 'conditions_test.cpp'),
  # The random graphs alone take about as long to compile as a unit.
  'sources': files('random_update_test.cu'),
}
