sources += files(
  'capture.cpp',
  'cuda_backend.cpp',
  'cuda_instance.cpp',
  'device_patcher.cpp',
  'host_call.cpp',
  'kernel_launch.cpp',
  'lower.cpp',
  'native_graph.cpp',
  'node_params.cpp',
  'placeholders.cpp',
  'read_graph.cpp',
  'read_node.cpp',
)
