test_programs += {
  'name': 'patch_test',
  'cu': files(
    'buffer_swap_test.cu',
    'disable_remove_test.cu',
    'match_test.cu',
    'padding_test.cu',
    'topology_cache_test.cu',
    'update_test.cu',
  ),
  # The random graphs alone take about as long to compile as a unit.
  'sources': files('random_update_test.cu'),
}
