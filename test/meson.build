catch2 = dependency('catch2')
test_support = declare_dependency(
  link_with: static_library('test_main', 'support/main.cpp', dependencies: [cudag_dep, catch2]),
  include_directories: '.',
  dependencies: [program_deps, catch2, dependency('threads')],
)

# Each folder adds its program to this list, and says in which suites it runs.
test_programs = []
foreach folder : ['core', 'cuda', 'faults', 'inspect', 'model', 'process', 'runtime']
  subdir(folder)
endforeach

foreach program : test_programs
  foreach suite : program['suites']
    test(
      '@0@ (@1@)'.format(program['exe'].name(), suite),
      program['exe'],
      args: suite == 'gpu' ? ['--gpu'] : [],
      depends: program.get('depends', []),
      env: program.get('env', {}),
      suite: suite,
      is_parallel: suite == 'cpu',
      timeout: 600,
    )
  endforeach
endforeach
