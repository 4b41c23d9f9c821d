# Only `work` is exported, since the loader never unloads an object that defines a unique symbol.
plugin_map = meson.current_source_dir() / 'plugin.map'
plugins = []
foreach version : ['1', '2']
  plugin = shared_module(
    'plugin_' + version,
    'plugin.cpp',
    cpp_args: '-DPLUGIN_VERSION=' + version,
    link_args: '-Wl,--version-script=' + plugin_map,
    dependencies: cudag_dep,
  )
  plugins += plugin
endforeach
plugins += shared_module(
  'kernel_plugin',
  'kernel_plugin.cu',
  cuda_args: program_cuda_args,
  link_args: ['-Xlinker', '--version-script=' + plugin_map],
  dependencies: program_deps,
)

test_programs += {
  'name': 'lifecycle_test',
  'sources': files('exit_test.cpp', 'fork_test.cpp', 'plugin_test.cpp'),
  'dependencies': dependency('dl'),
  'options': {
    'cpp_args': [
      '-DPLUGIN_FOLDER="@0@"'.format(meson.current_build_dir()),
      get_option('default_library') == 'static' ? [] : '-DPLUGINS_SHARE_CUDAG',
    ],
  },
  'depends': plugins,
  # A child keeps what its parent's threads held, and an unloaded plugin its immortal objects.
  'env': {'LSAN_OPTIONS': 'detect_leaks=0'},
}

process_test = executable('process_test', 'process_test.cu', cuda_args: program_cuda_args, dependencies: program_deps, include_directories: '..')
foreach case : ['return', 'exit', 'static-launch']
  test(case + ' with work queued (cpu)', process_test, args: case, suite: 'cpu')
endforeach
test('a __device__ functor on the host (cpu)', process_test, args: 'device-functor', suite: 'cpu')
foreach case : ['return', 'exit', 'static-launch', 'kernel-fault', 'full-device', 'first-use-in-a-capture']
  suites = case == 'kernel-fault' ? ['gpu', 'faulting'] : ['gpu']
  test(case + ' in its own process (gpu)', process_test, args: ['--gpu', case], suite: suites, is_parallel: false)
endforeach

shared_device_test = executable('shared_device_test', 'shared_device_test.cu', cuda_args: program_cuda_args, dependencies: program_deps)
test('five processes on one device (gpu)', shared_device_test, suite: 'gpu', is_parallel: false, timeout: 600)
