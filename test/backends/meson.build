# One file gives stream 0 its other meaning.
per_thread_test = static_library(
  'per_thread_test',
  'cuda/per_thread_test.cpp',
  cpp_args: '-DCUDA_API_PER_THREAD_DEFAULT_STREAM',
  dependencies: test_support,
)

test_programs += {
  'name': 'backends_test',
  'cu': files(
    'cuda/attributes_test.cu',
    'cuda/checked_test.cu',
    'cuda/device_launch_test.cu',
    'cuda/device_patching_test.cu',
    'cuda/edges_test.cu',
    'cuda/lowering_test.cu',
    'cuda/operands_test.cu',
    'cuda/streams_test.cu',
    'cuda/whole_update_test.cu',
    'host/host_form_test.cu',
  ),
  'included': files('cuda/driver_function.hpp', 'cuda/green.hpp', 'cuda/raw.hpp'),
  'options': {
    'objects': per_thread_test.extract_all_objects(recursive: false),
    'include_directories': include_directories('.'),
  },
}
