sources = []
foreach folder : ['support', 'driver', 'memory', 'kernels', 'graph', 'kinds', 'order', 'plan', 'backends', 'exec', 'inspect']
  subdir(folder)
endforeach

builtin_kernels = custom_target(
  input: 'kernels/builtin_kernels.cu',
  output: 'builtin_kernels.fatbin',
  depend_files: 'kernels/builtin_arguments.hpp',
  command: [nvcc, '-std=c++20', '-O2', '-fatbin', gencode_args, nvcc_werror_args, '@INPUT@', '-o', '@OUTPUT@'],
)
sources += custom_target(
  input: builtin_kernels,
  output: 'builtin_kernels.inc',
  command: [find_program('../scripts/embed.py'), '@INPUT@', '@OUTPUT@'],
)

# Boost.Graph and range-v3 are used as headers alone, so nothing of them reaches a user's build.
# range-v3 describes itself to CMake only. Where that is missing, its headers on the usual path will do.
header_libraries = [
  dependency('boost', version: '>=1.74'),
  dependency('range-v3', required: not cpp.has_header('range/v3/version.hpp')),
]

# A subproject's default_options do not always reach it.
library_options = ['cpp_std=c++20']
if get_option('single_unit')
  library_options += ['unity=on', 'unity_size=1000']
endif

# Before 1.0, each minor version may break the one before.
version_parts = meson.project_version().split('.')

public_include = include_directories('../include')
cudag = library(
  'cudag',
  sources,
  include_directories: [public_include, cuda_include],
  dependencies: [dependency('threads'), dependency('dl'), header_libraries],
  gnu_symbol_visibility: 'inlineshidden',
  # Calls inside the library go straight to their targets, and may be inlined.
  cpp_args: '-fno-semantic-interposition',
  link_args: [
    '-Wl,-Bsymbolic-functions',
    '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
    # Its threads and the driver's callbacks may outlast the plugin that loaded it.
    '-Wl,-z,nodelete',
  ],
  link_depends: 'exports.map',
  override_options: library_options,
  version: meson.project_version(),
  soversion: '@0@.@1@'.format(version_parts[0], version_parts[1]),
  # A parent's installed programs need the shared library, and nothing else.
  install: not meson.is_subproject() or get_option('default_library') != 'static',
)
cudag_dep = declare_dependency(link_with: cudag, include_directories: [public_include, cuda_include])
meson.override_dependency('cudag', cudag_dep)
