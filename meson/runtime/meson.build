# Finds the CUDA runtime and libraries, which the project's programs link and the library does not. They are those
# of nvcc's own toolkit. dependency('cuda') may take another's, and wants a libcudart.so that NVIDIA's wheels lack.

# Empty for a toolkit that a distribution has spread over /usr.
cuda_libdirs = []
cuda_runtime = [dependency('threads'), dependency('dl')]
foreach folder : [fs.parent(cuda_includedir) / 'lib64', fs.parent(cuda_includedir) / 'lib']
  if fs.exists(folder / 'libcudart.so') or fs.exists(folder / 'libcudart_static.a')
    cuda_libdirs = [folder]
    # Not every installer tells the loader where the toolkit's libraries are.
    cuda_runtime += declare_dependency(link_args: '-Wl,-rpath,' + folder)
    break
  endif
endforeach

# A minimal toolkit has only a runtime.
cuda_libraries = {}
foreach name : ['cudart', 'cudart_static', 'cublas', 'cufft', 'curand', 'cusolver', 'cusparse', 'nccl']
  needed = cpp.find_library(name, dirs: cuda_libdirs, required: false)
  # Meson gives nvcc a library's path unquoted.
  if needed.found() and ''.join(cuda_libdirs).contains(' ')
    needed = declare_dependency(link_args: ['-L' + cuda_libdirs[0], '-l' + name])
  endif
  cuda_libraries += {name: needed}
endforeach

cudart = cuda_libraries[cuda_libraries['cudart'].found() ? 'cudart' : 'cudart_static']
if not cudart.found()
  error('The toolkit of', nvcc.full_path(), 'has no libcudart: install its cudart development package.')
endif
cuda_runtime += cudart
