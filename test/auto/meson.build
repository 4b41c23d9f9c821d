# The programs here know nothing of cudag. Each is linked with and without cudag-auto, and must print the same.
auto_args = ['-std=c++17'] + gencode_args + nvcc_werror_args
auto_libraries = []
auto_defines = []
foreach define, names : {'LIBRARIES': ['cublas', 'cufft', 'curand', 'cusparse'], 'NCCL': ['nccl']}
  found = []
  foreach name : names
    found += cuda_libraries[name].found() ? cuda_libraries[name] : []
  endforeach
  if found.length() == names.length()
    auto_libraries += found
    auto_defines += '-DCUDAG_TEST_' + define
  endif
endforeach

own_library = shared_library('own_library', 'own_library.cu', cuda_args: auto_args, dependencies: cuda_runtime)
library_calls = static_library('library_calls', 'libraries.cu', cuda_args: auto_args + auto_defines)

compare = find_program('compare.py')
stays_on = '.*(?!(?s:.*)batching is off)$'
batches = '(?m)^cudag-auto: [1-9][0-9]+ launches' + stays_on
foreach mode : ['legacy', 'per-thread']
  plain = executable(
    'auto_' + mode + '_plain',
    ['cases.cu', 'printing.cu', 'random_calls.cu'],
    cuda_args: auto_args + auto_defines + ['--default-stream=' + mode],
    link_with: [library_calls, own_library],
    dependencies: [cuda_runtime, auto_libraries],
    override_options: 'unity=off',
  )
  linked = executable(
    'auto_' + mode + '_linked',
    objects: plain.extract_all_objects(recursive: false),
    link_with: [library_calls, own_library],
    dependencies: [cuda_runtime, auto_libraries, cudag_auto_dep],
  )
  cases = {
    'random': [batches, '12', '1500'],
    'poll': [batches],
    'printf': [batches],
    'times': [batches],
    'reads': [batches],
    'threads': ['launches'],
    'fork-exit': [batches],
  }
  if mode == 'legacy'
    test('cudag-auto, without a device (cpu)', compare, args: [plain, linked, '(?m)^cudag-auto: 0 launches' + stays_on, 'without-device'],
         env: {'CUDA_VISIBLE_DEVICES': ''}, suite: 'cpu')
    test('cudag-auto, CUDAG_AUTO=0 (cpu)', compare, args: [plain, linked, 'because CUDAG_AUTO is 0', 'without-device'],
         env: {'CUDA_VISIBLE_DEVICES': '', 'CUDAG_AUTO': '0'}, suite: 'cpu')
    cases += {
      'signal': [batches],
      'streams': [batches],
      'reset': ['because the program reset'],
      'unload': [batches],
      'dlsym': ['because the program looks up cuMemsetD16_v2'],
      'fault': ['launches'],
    }
    if cuda_libraries['cudart_static'].found()
      plugin = shared_module(
        'static_plugin',
        objects: own_library.extract_all_objects(recursive: false),
        link_args: ['-Xlinker', '-Bsymbolic'],
        dependencies: [cuda_libraries['cudart_static'], dependency('threads'), dependency('dl')],
      )
      cases += {'plugin': ['because .*static_plugin', plugin]}
    endif
  endif
  foreach name, given : cases
    arguments = [plain, linked]
    foreach argument : given
      arguments += arguments.length() == 2 ? [argument, name] : argument
    endforeach
    test('cudag-auto, @0@, @1@ (gpu)'.format(name, mode), compare, args: arguments,
         suite: name == 'fault' ? ['gpu', 'faulting'] : ['gpu'], is_parallel: false, timeout: 600)
  endforeach
endforeach

test_programs += {
  'name': 'auto_parts_test',
  'sources': files('parts_test.cpp'),
  'dependencies': dependency('dl'),
  'options': library_inside,
  'suites': ['cpu'],
}
