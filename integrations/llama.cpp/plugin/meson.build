plugin_link_args = ['-Wl,-Bsymbolic', '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map']
plugin_home = get_option('libdir')
if get_option('python')
  plugin_home = import('python').find_installation().get_install_dir(pure: false)
endif

# It holds its own copy of the core, so that LD_PRELOAD needs one file and no search path.
# llama.cpp's exceptions pass through the hooks.
llama_plugin = shared_library(
  'logitkit-llama',
  import('fs').read('sources.txt').split(),
  objects: objects,
  include_directories: public_include,
  implicit_include_directories: false,
  c_args: float_args + ['-D_GNU_SOURCE', '-fexceptions'],
  link_args: plugin_link_args,
  link_depends: 'exports.map',
  gnu_symbol_visibility: 'hidden',
  dependencies: [libm, sleef, dependency('threads'), cc.find_library('dl', required: false)],
  install: true,
  install_dir: plugin_home / 'logitkit', # nothing links to it
  install_tag: get_option('python') ? 'python-runtime' : 'runtime',
)
