bench_sources = files(
  'harness.cpp',
)

cudag_bench = executable(
  'cudag_bench',
  bench_sources,
  cuda_args: program_cuda_args,
  dependencies: [program_deps, dependency('benchmark'), dependency('threads')],
)
