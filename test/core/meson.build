test_programs += {
  'exe': executable(
    'core_test',
    files(
      'capture_test.cu',
      'control_test.cu',
      'kernel_test.cu',
      'lifetime_test.cu',
      'manual_test.cu',
      'memory_test.cu',
      'model_test.cpp',
      'random_update_test.cu',
      'update_test.cu',
    ),
    cuda_args: program_cuda_args,
    dependencies: test_support,
  ),
  'suites': ['cpu', 'gpu'],
}
libraries = dependency('cuda', modules: ['cublas', 'cufft', 'cusparse'], required: get_option('tests').enabled())
if libraries.found()
  test_programs += {
    'exe': executable('library_test', 'library_test.cu', cuda_args: program_cuda_args, dependencies: [test_support, libraries]),
    'suites': ['gpu'],
  }
endif

process_test = executable('process_test', 'process_test.cu', cuda_args: program_cuda_args, dependencies: program_deps, include_directories: '..')
foreach case : ['return', 'exit', 'static-launch']
  test(case + ' with work queued (cpu)', process_test, args: case, suite: 'cpu')
endforeach
foreach case : ['return', 'exit', 'static-launch', 'kernel-fault', 'full-device', 'first-use-in-a-capture']
  suites = case == 'kernel-fault' ? ['gpu', 'faulting'] : ['gpu']
  test(case + ' in its own process (gpu)', process_test, args: ['--gpu', case], suite: suites, is_parallel: false)
endforeach
