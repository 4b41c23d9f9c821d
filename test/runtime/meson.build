store_fatbin = custom_target(
  input: 'store.ptx',
  output: 'store.fatbin',
  command: [nvcc, '-fatbin', '-gencode=arch=compute_75,code=compute_75', '@INPUT@', '-o', '@OUTPUT@'],
)
store_fatbin_text = custom_target(
  input: store_fatbin,
  output: 'store_fatbin.inc',
  command: [find_program('../../scripts/embed.py'), '@INPUT@', '@OUTPUT@'],
)

test_programs += {
  'exe': executable(
    'runtime_test',
    files('device_test.cpp', 'kernel_test.cu', 'source_test.cpp'),
    store_fatbin_text,
    cuda_args: program_cuda_args,
    dependencies: [test_support, dependency('dl')],
  ),
  'suites': ['cpu', 'gpu'],
}
