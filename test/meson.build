catch2 = dependency('catch2')
test_support = declare_dependency(
  link_with: static_library('test_main', 'support/main.cpp', dependencies: [cudag_dep, catch2]),
  include_directories: '.',
  dependencies: [program_deps, catch2, dependency('threads')],
)

support_headers = files(
  'support/catch.hpp',
  'support/chain.hpp',
  'support/device.hpp',
  'support/environment.hpp',
  'support/functors.hpp',
  'support/kernels.hpp',
  'support/loop.hpp',
  'support/random_choices.hpp',
  'support/random_features.hpp',
  'support/random_graph.hpp',
  'support/random_items.hpp',
  'support/random_kernels.hpp',
  'support/random_memory.hpp',
  'support/random_nodes.hpp',
  'support/random_oracle.hpp',
  'support/random_order.hpp',
  'support/random_rounds.hpp',
  'support/random_seeds.hpp',
  'support/random_text.hpp',
  'support/test.hpp',
  'support/threads.hpp',
)

# Each folder adds its programs to this list. Only the name is required.
#   name          the executable's
#   cu, cpp       files that are compiled together, as one unit for each language
#   included      what those include from their folder
#   sources       files that are compiled apart
#   objects_of    an earlier program, whose objects it takes too
#   dependencies  what the program needs besides `test_support`
#   options       other arguments of executable()
#   suites        where it runs; both 'cpu' and 'gpu' by default
#   depends, env  as for test()
test_programs = []
# The options of a program that reaches inside the library, and so takes its objects instead of its exported symbols.
library_inside = {
  'objects': cudag.extract_all_objects(recursive: false),
  'include_directories': include_directories('../lib'),
}
library_parts = [
  'driver', 'memory', 'kernels', 'graph', 'kinds', 'order', 'program', 'lower', 'patch', 'pieces', 'capture',
  'backends', 'exec', 'batch', 'auto', 'record', 'inspect',
]
foreach folder : library_parts + ['faults', 'libraries', 'manual', 'process']
  subdir(folder)
endforeach

write_unit = find_program('support/write_unit.py')
test_executables = {}
foreach program : test_programs
  units = []
  foreach suffix : ['cu', 'cpp']
    if suffix in program
      # Meson does not track what a .cu file includes, so the unit is written again when any of that changes.
      units += custom_target(
        input: program[suffix],
        output: '@0@_unit.@1@'.format(program['name'], suffix),
        command: [write_unit, '@OUTPUT@', '@INPUT@'],
        depend_files: suffix == 'cu' ? support_headers + program.get('included', []) : [],
      )
    endif
  endforeach
  options = {'cuda_args': program_cuda_args} + program.get('options', {})
  if 'objects_of' in program
    options += {'objects': test_executables[program['objects_of']].extract_all_objects(recursive: false)}
  endif
  exe = executable(
    program['name'],
    units,
    program.get('sources', []),
    dependencies: [test_support, program.get('dependencies', [])],
    override_options: 'unity=off', # Files that are compiled apart must stay apart.
    kwargs: options,
  )
  test_executables += {program['name']: exe}
  foreach suite : program.get('suites', ['cpu', 'gpu'])
    test(
      '@0@ (@1@)'.format(program['name'], suite),
      exe,
      args: suite == 'gpu' ? ['--gpu'] : [],
      depends: program.get('depends', []),
      env: program.get('env', {}),
      suite: suite,
      is_parallel: suite == 'cpu',
      timeout: 600,
    )
  endforeach
endforeach
