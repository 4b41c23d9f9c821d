project(
  'cudag',
  'cpp',
  version: '0.3.0',
  meson_version: '>=1.0.1',
  default_options: ['cpp_std=c++20', 'buildtype=release', 'warning_level=2'],
)

fs = import('fs')
cpp = meson.get_compiler('cpp')

subdir('meson/toolkit')
subdir('lib')
subdir('intercept')
if not meson.is_subproject()
  subdir('meson/packaging')
endif

# A part left on auto is built when cudag is the main project and the part's framework is installed.
wanted = {}
foreach part, frameworks : {'tests': ['catch2'], 'benchmarks': ['benchmark'], 'examples': []}
  feature = get_option(part).disable_auto_if(meson.is_subproject())
  possible = feature.allowed()
  foreach framework : frameworks
    possible = possible and dependency(framework, required: feature).found()
  endforeach
  wanted += {part: possible}
endforeach

if wanted['tests'] or wanted['benchmarks'] or wanted['examples']
  if not add_languages('cuda', native: false, required: false)
    error(
      'The tests, benchmarks and examples need a working nvcc on PATH. Add',
      fs.parent(nvcc.full_path()),
      'to PATH, or build the library alone with -Dauto_features=disabled.',
    )
  endif
  # What every CUDA program in this project is built with.
  program_cuda_args = ['-std=c++20', '--extended-lambda'] + gencode_args + nvcc_werror_args
  subdir('meson/runtime')
  program_deps = [cudag_dep, cuda_runtime]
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

summary({'CUDA Toolkit': cuda_version, 'GPU architectures': get_option('gpu_architectures')}, list_sep: ', ')
summary(wanted, bool_yn: true)
