test_programs += {
  'name': 'capture_test',
  'cu': files(
    'capture_test.cu',
    'failed_capture_test.cu',
    'placeholders_test.cu',
    'reading_test.cu',
    'rebind_test.cu',
    'refusals_test.cu',
    'relocation_test.cu',
    'task_test.cu',
  ),
  'included': files('queued_work.hpp', '../backends/cuda/green.hpp', '../backends/cuda/raw.hpp'),
  'options': {'include_directories': include_directories('../backends')},
}
