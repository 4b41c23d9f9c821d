sources += files(
  'argument_patch.cpp',
  'buffer_order.cpp',
  'flatten.cpp',
  'layout.cpp',
  'match.cpp',
  'pairing.cpp',
  'param_table.cpp',
  'patch.cpp',
  'program.cpp',
  'strip.cpp',
  'task_bodies.cpp',
  'updater.cpp',
)
