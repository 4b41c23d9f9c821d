sources = files('graph_exec.cpp')
foreach layer : ['support', 'graph', 'plan', 'runtime', 'host', 'cuda', 'inspect']
  subdir(layer)
endforeach

builtin_kernels = custom_target(
  input: 'runtime/builtin_kernels.cu',
  output: 'builtin_kernels.fatbin',
  depend_files: 'runtime/builtin_arguments.hpp',
  command: [nvcc, '-std=c++20', '-O2', '-fatbin', gencode_args, '@INPUT@', '-o', '@OUTPUT@'],
)
sources += custom_target(
  input: builtin_kernels,
  output: 'builtin_kernels.inc',
  command: [find_program('../scripts/embed.py'), '@INPUT@', '@OUTPUT@'],
)

public_include = include_directories('../include')
cudag = library(
  'cudag',
  sources,
  include_directories: [public_include, cuda_include],
  dependencies: [dependency('threads'), dependency('dl'), dependency('boost'), dependency('range-v3')],
  gnu_symbol_visibility: 'inlineshidden',
  install: true,
)
cudag_dep = declare_dependency(link_with: cudag, include_directories: [public_include, cuda_include])
meson.override_dependency('cudag', cudag_dep)
