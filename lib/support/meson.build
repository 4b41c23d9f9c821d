sources += files(
  'error.cpp',
  'symbol_table.cpp',
)
