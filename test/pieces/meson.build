test_programs += {
  'name': 'pieces_test',
  'cu': files(
    'pieces_test.cu',
    'random_shapes_test.cu',
  ),
}

# No public call shows the pieces of an exec.
test_programs += {
  'name': 'cuts_test',
  'sources': files('random_cuts_test.cpp'),
  'dependencies': dependency('dl'),
  'options': library_inside,
  'suites': ['cpu'],
}
