test_programs += {
  'name': 'lower_test',
  'cu': files('early_start_test.cu', 'random_transfers_test.cu', 'transfers_test.cu', 'wait_test.cu'),
  'included': files('native_nodes.hpp'),
}

# The passes call no driver, so they are tested on layouts alone.
test_programs += {
  'name': 'passes_test',
  'sources': files('passes_test.cpp'),
  'dependencies': dependency('dl'),
  'options': library_inside,
  'suites': ['cpu'],
}
