bench_sources = files(
  'edits.cpp',
  'harness.cpp',
  'runs.cu',
  'updates.cpp',
  'workload.cu',
)

# A peer, measured where it is installed. -Dcmake_prefix_path names a place that is not searched anyway.
taskflow = dependency('Taskflow', method: 'cmake', version: '>=4', required: false, include_type: 'system')
if taskflow.found()
  bench_sources += files('taskflow.cu')
endif

cudag_bench = executable(
  'cudag_bench',
  bench_sources,
  cuda_args: program_cuda_args,
  dependencies: [program_deps, dependency('benchmark'), dependency('threads'), taskflow],
)
