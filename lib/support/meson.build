sources += files(
  'error.cpp',
  'exit.cpp',
  'shared_object.cpp',
  'symbol_table.cpp',
  'toolkit_library.cpp',
  'wording.cpp',
)
