test_programs += {
  'exe': executable(
    'model_test',
    files('argument_test.cpp', 'conditions_test.cpp', 'handle_test.cpp', 'reentry_test.cpp'),
    dependencies: test_support,
  ),
  'suites': ['cpu', 'gpu'],
}
