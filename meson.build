project(
  'logitkit',
  'c',
  version: '0.3.0',
  license: 'MIT',
  meson_version: '>=0.61',
  default_options: ['c_std=c11', 'buildtype=release', 'warning_level=2', 'default_library=both'],
)

# Raise this when a layout changes, so that an old binary keeps its old library.
soversion = '1'

cc = meson.get_compiler('c')
public_include = include_directories('include')

# There gcc's strict C11 computes floats as doubles, though the CPU has float arithmetic.
if host_machine.cpu_family() == 's390x'
  add_project_arguments(cc.get_supported_arguments('-fexcess-precision=fast'), language: 'c')
endif

whole = get_option('parts') == ['all']
foreach name : ['tests', 'bench', 'examples', 'python']
  assert(whole or not get_option(name), '-D' + name + '=true needs -Dparts=all')
endforeach
assert(whole or get_option('llama') == '', '-Dllama needs -Dparts=all')

subdir('src')

batch = get_option('batch').require(whole, error_message: 'it needs -Dparts=all')
batch_needs = [
  dependency('openmp', required: batch),
  dependency('hwloc', version: '>=2.5', required: batch),
  dependency('threads'),
]
with_batch = batch_needs[0].found() and batch_needs[1].found()
if with_batch
  subdir('src/batch')
endif

subdir('packaging')
install_subdir(
  'include/logitkit',
  install_dir: get_option('includedir'),
  exclude_files: with_batch ? [] : ['batch.h'],
)

has_plugin = whole and host_machine.system() == 'linux' and cc.sizeof('void *') == 8
if has_plugin and not meson.is_subproject() and (get_option('python') or not meson.is_cross_build())
  subdir('integrations/llama.cpp/plugin')
endif
if get_option('llama') != ''
  subdir('integrations/llama.cpp')
endif

if get_option('tests')
  subdir('tests')
endif
if get_option('bench')
  subdir('bench')
endif

if get_option('examples')
  subdir('examples')
endif

if get_option('python')
  subdir('python')
endif
