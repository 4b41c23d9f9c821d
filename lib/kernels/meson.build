sources += files(
  'builtins.cpp',
  'code_image.cpp',
  'compile.cpp',
  'compiled_function.cpp',
  'function.cpp',
  'kernel_attributes.cpp',
  'launch_attributes.cpp',
  'module.cpp',
)
