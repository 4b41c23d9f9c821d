libraries = [cuda_libraries['cublas'], cuda_libraries['cufft'], cuda_libraries['cusparse']]
if libraries[0].found() and libraries[1].found() and libraries[2].found()
  test_programs += {
    'name': 'library_test',
    'cu': files('library_test.cu'),
    'dependencies': libraries,
    'suites': ['gpu'],
  }
else
  test(
    'library_test (gpu)',
    find_program('sh'),
    args: ['-c', 'echo "skipped: the toolkit lacks cuBLAS, cuFFT or cuSPARSE"; exit 77'],
    suite: 'gpu',
  )
endif
