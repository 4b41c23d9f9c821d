bench_sources = files(
  'changes.cu',
  'edits.cpp',
  'facts_bench.cpp',
  'harness.cpp',
  'hazard_bench.cu',
  'loops.cu',
  'lowering.cu',
  'recorder.cu',
  'runs.cu',
  'scaling.cpp',
  'shapes.cu',
  'swaps.cpp',
  'updates.cpp',
  'values.cu',
  'workload.cu',
)

bench_includes = []
if get_option('taskflow') != ''
  bench_sources += files('taskflow.cu')
  bench_includes += include_directories(get_option('taskflow') / 'include', is_system: true)
endif

cudag_bench = executable(
  'cudag_bench',
  bench_sources,
  include_directories: bench_includes,
  cuda_args: program_cuda_args,
  override_options: 'unity=off', # Each file has a `suite` of its own.
  dependencies: [program_deps, cudag_intercept_dep, dependency('benchmark'), dependency('threads')],
)

# cudag-auto takes over a whole program, so its loops are a program of their own, which unchanged/run times.
if cuda_libraries['cublas'].found()
  unchanged_needs = [cuda_runtime, cuda_libraries['cublas']]
  unchanged = executable(
    'unchanged_plain',
    'unchanged/loops.cu',
    cuda_args: ['-std=c++17', gencode_args, nvcc_werror_args],
    dependencies: unchanged_needs,
  )
  executable(
    'unchanged_linked',
    objects: unchanged.extract_all_objects(recursive: false),
    dependencies: [unchanged_needs, cudag_auto_dep],
  )
endif

if wanted['tests']
  # Checks routes and outputs on small graphs. No time decides it.
  test(
    'bench (cpu)',
    find_program('run'),
    args: ['--program', cudag_bench, '--out', meson.current_build_dir() / 'smoke', '--sizes=100', '--rounds=1',
           '--filter=^plan/(?!growth)'],
    suite: 'cpu',
    timeout: 120,
  )

  own_benchmark = executable(
    'own_benchmark',
    'example/own_benchmark.cpp',
    dependencies: [cudag_dep, dependency('benchmark')],
  )
  test(
    'bench tools (cpu)',
    find_program('python3'),
    args: [files('../test/bench/tools_test.py'), cudag_bench, own_benchmark],
    suite: 'cpu',
    timeout: 300,
  )
  test('bench pages (cpu)', find_program('python3'), args: ['-B', files('../test/bench/pages_test.py')], suite: 'cpu')
endif
