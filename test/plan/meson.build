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

# No public call shows the pieces of a row, so this takes the library's objects instead of its exported symbols.
test_programs += {
  'name': 'cuts_test',
  'sources': files('random_cuts_test.cpp'),
  'dependencies': dependency('dl'),
  'options': {
    'objects': cudag.extract_all_objects(recursive: false),
    'include_directories': include_directories('../../lib'),
  },
  'suites': ['cpu'],
}
