sources += files(
  'graph_exec.cpp',
  'native_graph.cpp',
  'raw_pointers.cpp',
)
