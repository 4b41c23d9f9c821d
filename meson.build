project(
  'cudag',
  'cpp',
  version: '0.1.0',
  meson_version: '>=1.0.1',
  default_options: ['cpp_std=c++20', 'buildtype=release', 'warning_level=2'],
)

nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc')
cuda_include = include_directories('/usr/local/cuda/include', is_system: true)

gencode_args = []
foreach architecture : get_option('gpu_architectures')
  number = architecture.split('-')[0]
  if not architecture.endswith('-virtual')
    gencode_args += '-gencode=arch=compute_@0@,code=sm_@0@'.format(number)
  endif
  if not architecture.endswith('-real')
    gencode_args += '-gencode=arch=compute_@0@,code=compute_@0@'.format(number)
  endif
endforeach

subdir('lib')

wanted = {}
foreach part : ['tests', 'benchmarks', 'examples']
  wanted += {part: get_option(part).disable_auto_if(meson.is_subproject()).allowed()}
endforeach

if wanted['tests'] or wanted['benchmarks'] or wanted['examples']
  add_languages('cuda', native: false)
  # What every CUDA program in this project is built with.
  program_cuda_args = ['-std=c++20', '--extended-lambda'] + gencode_args
  program_deps = [cudag_dep, dependency('cuda', modules: ['cudart'])]
endif
if wanted['tests']
  subdir('test')
endif
if wanted['benchmarks']
  subdir('bench')
endif
if wanted['examples']
  subdir('examples')
endif
