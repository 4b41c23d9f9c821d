sources += files(
  'context.cpp',
  'device.cpp',
  'driver.cpp',
  'event.cpp',
  'host_queue.cpp',
  'location.cpp',
  'reaper.cpp',
  'stream.cpp',
)
