libraries = dependency('cuda', modules: ['cublas', 'cufft', 'cusparse'], required: get_option('tests').enabled())
if libraries.found()
  test_programs += {
    'name': 'library_test',
    'cu': files('library_test.cu'),
    'dependencies': libraries,
    'suites': ['gpu'],
  }
endif
