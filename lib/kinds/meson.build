sources += files(
  'argument_bytes.cpp',
  'conditional.cpp',
  'field_diff.cpp',
  'fields.cpp',
  'kernel.cpp',
  'operands.cpp',
  'task.cpp',
)
