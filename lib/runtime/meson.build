sources += files(
  'builtins.cpp',
  'compiled_function.cpp',
  'context.cpp',
  'driver.cpp',
  'event.cpp',
  'exit.cpp',
  'function.cpp',
  'host_queue.cpp',
  'location.cpp',
  'memory.cpp',
  'reaper.cpp',
  'stream.cpp',
)
