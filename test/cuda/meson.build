# One file gives stream 0 its other meaning.
per_thread_test = static_library(
  'per_thread_test',
  'per_thread_test.cpp',
  cpp_args: '-DCUDA_API_PER_THREAD_DEFAULT_STREAM',
  dependencies: test_support,
)
test_programs += {
  'exe': executable(
    'cuda_test',
    files(
      'checked_test.cu',
      'lowering_test.cu',
      'operands_test.cu',
      'placeholders_test.cu',
      'reading_test.cu',
      'streams_test.cu',
    ),
    objects: per_thread_test.extract_all_objects(recursive: false),
    cuda_args: program_cuda_args,
    dependencies: test_support,
  ),
  'suites': ['cpu', 'gpu'],
}
