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
  'name': 'kernels_test',
  'cu': files(
    'attributes_test.cu',
    'compile_test.cu',
    'constants_test.cu',
    'global_capture_test.cu',
    'managed_memory_test.cu',
    'module_test.cu',
    'occupancy_test.cu',
    'parameter_types_test.cu',
    'signature_test.cu',
  ),
  'cpp': files('source_test.cpp'),
  'included': files('samples.hpp', 'store.ptx'),
  'sources': store_fatbin_text,
  'dependencies': dependency('dl'),
}
