test_programs += {
  'name': 'graph_test',
  'cpp': files(
    'adjacency_set_test.cpp',
    'arguments_test.cpp',
    'clone_test.cpp',
    'cycles_test.cpp',
    'flow_test.cpp',
    'handle_test.cpp',
    'lookup_test.cpp',
    'node_lifetime_test.cpp',
    'node_set_test.cpp',
    'reentry_test.cpp',
    'size_test.cpp',
  ),
  # Boost is slow to read, and the other files do without it.
  'sources': files('boost_graph_test.cpp'),
  'dependencies': header_libraries,
}
