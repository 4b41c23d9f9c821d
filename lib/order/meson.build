sources += files(
  'dag.cpp',
  'hazards.cpp',
  'history.cpp',
  'order_by_data.cpp',
  'precedence.cpp',
  'traversal.cpp',
  'uses.cpp',
)
