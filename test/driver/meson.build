test_programs += {
  'name': 'driver_test',
  'cpp': files('device_test.cpp', 'fact_cache_test.cpp', 'release_test.cpp'),
}
