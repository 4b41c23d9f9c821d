sources += files(
  'host_backend.cpp',
  'host_run.cpp',
  'host_work.cpp',
)
