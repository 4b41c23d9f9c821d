# The package files find the installation from their own place, so a prefix can be moved. They are
# written from templates because Meson's generators put -pthread in them, which nvcc refuses.

install_subdir('../../include/cudag', install_dir: get_option('includedir'))

libdir = get_option('libdir')
includedir = get_option('includedir')
if fs.is_absolute(libdir) or fs.is_absolute(includedir)
  include_from_libdir = get_option('prefix') / includedir
else
  include_from_libdir = ''
  foreach level : libdir.split('/')
    include_from_libdir += '../'
  endforeach
  include_from_libdir += includedir
endif

package = {
  'version': meson.project_version(),
  'cuda_includedir': cuda_includedir,
  'include_from_libdir': include_from_libdir,
  'pkgconfig_includedir': '${libdir}' / include_from_libdir,
  'at': '@',
}
foreach name, wraps : package_wraps
  # nvcc has no -Wl, and pkgconf drops a repeated -Xlinker. So the host compiler reads these from a file.
  package += {name + '_wraps': ' -Xlinker '.join(wraps), name + '_cmake_wraps': ';LINKER:'.join(wraps)}
endforeach
foreach name, folder : {
  'cudag.pc': 'pkgconfig',
  'cudag-intercept.pc': 'pkgconfig',
  'cudag-intercept.wraps': '.',
  'cudag-auto.pc': 'pkgconfig',
  'cudag-auto.wraps': '.',
  'cudag-config.cmake': 'cmake/cudag',
  'cudag-config-version.cmake': 'cmake/cudag',
}
  configure_file(input: name + '.in', output: name, configuration: package, install_dir: libdir / folder)
endforeach
