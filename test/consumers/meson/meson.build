# It sets no cpp_std for the project, so cudag has to choose its own.
project('consumer', 'cpp', 'cuda')

add_project_arguments('-arch=sm_90', language: 'cuda')

cudag = dependency('cudag')
plain = executable('plain', 'plain.cpp', dependencies: cudag, override_options: 'cpp_std=c++20')
ten_lines = executable('ten_lines', 'ten_lines.cu', dependencies: cudag, cuda_args: '-std=c++20')
intercepted = executable(
  'intercepted',
  'intercepted.cu',
  dependencies: dependency('cudag-intercept'),
  cuda_args: '-std=c++20',
)
executable('launches', 'launches.cu', dependencies: dependency('cudag-intercept'), cuda_args: '-std=c++17')
test('batched', executable('batched', 'batched.cu', dependencies: dependency('cudag-auto'), cuda_args: '-std=c++17'))
test('intercepted', intercepted)
test('plain', plain)
test('ten_lines', ten_lines)

# It does not use cudag, so nothing of cudag's may show in its command line.
executable('bystander', 'bystander.cpp', build_by_default: false)
