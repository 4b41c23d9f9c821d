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
cudart = cpp.find_library('cudart', dirs: cuda_libdirs, required: false)
cuda_runtime += cudart.found() ? cudart : cpp.find_library('cudart_static', dirs: cuda_libdirs)

# A minimal toolkit has none of these.
cuda_libraries = {}
foreach name : ['cublas', 'cufft', 'cusolver', 'cusparse', 'nccl']
  cuda_libraries += {name: cpp.find_library(name, dirs: cuda_libdirs, required: false)}
endforeach
