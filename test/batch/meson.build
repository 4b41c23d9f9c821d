# The policy reads no clock, so it is tested on recorded timings.
test_programs += {
  'name': 'policy_test',
  'sources': files('chain_choice_test.cpp', 'policy_test.cpp'),
  'dependencies': dependency('dl'),
  'options': library_inside,
  'suites': ['cpu'],
}
