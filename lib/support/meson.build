sources += files(
  'error.cpp',
  'symbol_table.cpp',
  'toolkit_library.cpp',
)
