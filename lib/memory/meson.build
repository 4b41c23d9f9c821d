sources += files(
  'accessed_by.cpp',
  'managed_buffer.cpp',
  'memory.cpp',
)
