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
  'exe': executable(
    'lifecycle_test',
    files('exit_test.cpp', 'fork_test.cpp', 'plugin_test.cpp'),
    cpp_args: [
      '-DPLUGIN_FOLDER="@0@"'.format(meson.current_build_dir()),
      get_option('default_library') == 'static' ? [] : '-DPLUGINS_SHARE_CUDAG',
    ],
    dependencies: [test_support, dependency('dl')],
  ),
  'suites': ['cpu', 'gpu'],
  'depends': plugins,
  # A child keeps what its parent's threads held, and an unloaded plugin its immortal objects.
  'env': {'LSAN_OPTIONS': 'detect_leaks=0'},
}
