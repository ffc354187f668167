# The files by which pkg-config and CMake find an installed library. They name the prefix by their
# own place in it, so that it can be moved. Meson's generators cannot do that before 0.63.
libdir = get_option('libdir')
pc_prefix = get_option('prefix')
cmake_prefix = get_option('prefix')
if not import('fs').is_absolute(libdir)
  up = '..'
  foreach folder : libdir.split('/')
    up = up / '..'
  endforeach
  pc_prefix = '${pcfiledir}' / up
  cmake_prefix = '${here}/..' / up
endif

kinds = get_option('default_library')
# hwloc is not under Requires, because --static would then ask for its own needs, such as libudev.
batch_libs = '-lhwloc -fopenmp -pthread'
if with_batch
  hwloc_libdir = batch_needs[1].get_variable(pkgconfig: 'libdir', default_value: '')
  batch_libs = (hwloc_libdir == '' ? '' : '-L' + hwloc_libdir + ' ') + batch_libs
endif
package = {
  'version': meson.project_version(),
  'pc_prefix': pc_prefix,
  'pc_libdir': '${prefix}' / libdir,
  'pc_includedir': '${prefix}' / get_option('includedir'),
  # With no shared library, a program needs what an archive does even without --static.
  'private': kinds == 'static' ? '' : '.private',
  'batch_libs': kinds == 'static' ? batch_libs : '',
  'batch_private_libs': kinds == 'static' ? '' : batch_libs,
  'sleef': sleef.found() ? 'sleef' : '',
  'cmake_includedir': cmake_prefix / get_option('includedir'),
  'shared_suffix': {'darwin': f'.@soversion@.dylib', 'windows': '.dll.a'}.get(
    host_machine.system(),
    f'.so.@soversion@',
  ),
  'with_shared': (kinds != 'static').to_int(),
  'with_static': (kinds != 'shared').to_int(),
  'with_batch': with_batch.to_int(),
  'pointer_size': cc.sizeof('void *'),
}

installed = {
  'logitkit.pc': 'pkgconfig',
  'logitkit-config.cmake': 'cmake/logitkit',
  'logitkit-config-version.cmake': 'cmake/logitkit',
}
if with_batch
  installed += {'logitkit-batch.pc': 'pkgconfig'}
endif

# A release holds the single file, so that using it takes no Python.
shell = find_program('sh', required: false, native: true)
if shell.found() and not meson.is_subproject()
  meson.add_dist_script(shell, '-c', 'cd "$MESON_DIST_ROOT" && python3 -B dev single-file single-file')
endif

foreach name, folder : installed
  configure_file(
    input: name + '.in',
    output: name,
    configuration: package,
    install_dir: libdir / folder,
  )
endforeach
