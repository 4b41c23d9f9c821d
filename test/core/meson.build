# These need no kernel that a device alone can run, so they also compile as plain C++.
portable_tests = files('control_test.cu', 'lifetime_test.cu', 'memory_test.cu', 'random_update_test.cu', 'update_test.cu')

test_programs += {
  'exe': executable(
    'core_test',
    portable_tests,
    files('capture_test.cu', 'kernel_test.cu', 'manual_test.cu', 'model_test.cpp'),
    cuda_args: program_cuda_args,
    dependencies: test_support,
  ),
  'suites': ['cpu', 'gpu'],
}
test_programs += {
  'exe': executable(
    'library_test',
    'library_test.cu',
    cuda_args: program_cuda_args,
    dependencies: [test_support, dependency('cuda', modules: ['cublas', 'cufft', 'cusparse'])],
  ),
  'suites': ['gpu'],
}

process_test = executable('process_test', 'process_test.cu', cuda_args: program_cuda_args, dependencies: program_deps, include_directories: '..')
foreach case : ['return', 'exit']
  test(case + ' with work queued (cpu)', process_test, args: case, suite: 'cpu')
endforeach
foreach case : ['return', 'exit', 'kernel-fault', 'full-device', 'first-use-in-a-capture']
  test(case + ' in its own process (gpu)', process_test, args: ['--gpu', case], suite: 'gpu', is_parallel: false)
endforeach
