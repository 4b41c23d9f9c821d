# Builds the examples of a release, by their own build files, against the installed cudag.
# To add a release: git archive --output=examples-VERSION.tar.gz COMMIT examples
project('released-examples', 'cpp', 'cuda', default_options: ['cpp_std=c++20', 'buildtype=plain'])

wanted = {'tests': true}
program_cuda_args = ['-std=c++20', '--extended-lambda', '-gencode=arch=compute_90,code=compute_90']
program_deps = [dependency('cudag'), dependency('cuda', modules: ['cudart'])]
subdir('examples')
