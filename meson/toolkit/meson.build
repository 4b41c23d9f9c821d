# Finds the CUDA Toolkit through nvcc. The library needs only its headers and one fat binary, so this
# does not enable Meson's CUDA language, which a parent project may not want.

nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', native: true, required: false)
if not nvcc.found()
  error(fs.read('missing.txt').strip())
endif

cuda_version = run_command(nvcc, '--version', check: true).stdout().split('release ')[1].split(',')[0]
if cuda_version.version_compare('<12.8')
  error(
    '@0@ is from CUDA @1@. cudag needs 12.8 or later, which added if-else and switch nodes to graphs.\n@2@'.format(
      nvcc.full_path(),
      cuda_version,
      fs.read('missing.txt').strip(),
    ),
  )
endif

# The headers are beside nvcc in most layouts. In the others, such as conda's, nvcc says where they are.
cuda_includedir = fs.parent(fs.parent(nvcc.full_path())) / 'include'
nvcc_settings = run_command(nvcc, '--dryrun', '-E', '-x', 'cu', '/dev/null', check: false).stderr()
if nvcc_settings.contains(' INCLUDES="-I')
  reported = nvcc_settings.split(' INCLUDES="-I')[1].split('"')[0].replace('/bin/../', '/')
  if not fs.is_samepath(reported, cuda_includedir)
    cuda_includedir = reported
  endif
endif
foreach header : ['cuda.h', 'cudaTypedefs.h', 'cuda_runtime_api.h']
  if not fs.is_file(cuda_includedir / header)
    error('The toolkit of', nvcc.full_path(), 'has no', header, 'in', cuda_includedir + ': install its cudart development package.')
  endif
endforeach
# Not include_directories(), which refuses a toolkit inside the source tree, as in .venv or .pixi.
cuda_headers = declare_dependency(compile_args: '-isystem' + cuda_includedir)

# NVIDIA's installer keeps CUPTI apart from the other headers. The nvcc on PATH may be a wrapper.
nvcc_folder = fs.parent(nvcc.full_path())
if nvcc_settings.contains(' _HERE_=')
  nvcc_folder = nvcc_settings.split(' _HERE_=')[1].split('\n')[0]
endif
cupti_includedir = fs.parent(nvcc_folder) / 'extras/CUPTI/include'
cupti_headers = fs.is_dir(cupti_includedir) ? declare_dependency(compile_args: '-isystem' + cupti_includedir) : []

known_architectures = run_command(nvcc, '--list-gpu-arch', check: true).stdout().replace('compute_', '').split()
gencode_args = []
foreach architecture : get_option('gpu_architectures')
  number = architecture.split('-')[0]
  # The letters select features of one architecture or family, as in 90a.
  if number.strip('af') not in known_architectures or architecture not in [number, number + '-real', number + '-virtual']
    error(
      'gpu_architectures has "@0@". CUDA @1@ takes @2@, each alone or followed by -real or -virtual.'.format(
        architecture,
        cuda_version,
        ', '.join(known_architectures),
      ),
    )
  endif
  if not architecture.endswith('-virtual')
    gencode_args += '-gencode=arch=compute_@0@,code=sm_@0@'.format(number)
  endif
  if not architecture.endswith('-real')
    gencode_args += '-gencode=arch=compute_@0@,code=compute_@0@'.format(number)
  endif
endforeach
if gencode_args.length() == 0
  error('gpu_architectures is empty. Name at least one of', ', '.join(known_architectures) + '.')
endif

# Meson's own werror reaches only three of nvcc's warnings, and none of the host compiler's.
nvcc_werror_args = get_option('werror') ? ['-Werror=all-warnings', '-Xcompiler=-Werror'] : []
