sources += files(
  'error.cpp',
  'shared_object.cpp',
  'symbol_table.cpp',
  'toolkit_library.cpp',
)
