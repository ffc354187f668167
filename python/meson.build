python = import('python').find_installation(modules: ['cffi'])
package = python.get_install_dir(pure: false) / 'logitkit'

# OpenMP must not be loaded before a program asks for batches, or it would displace PyTorch's.
# So there are two modules, and this library lets them share one copy of the core.
shared_core = shared_library(
  'logitkit-python',
  objects: objects,
  dependencies: [libm, sleef],
  install: true,
  install_dir: package,
  install_tag: 'python-runtime',
)

modules = {'_core': {'link_whole': [], 'needs': []}}
if with_batch
  modules += {'_batch': {'link_whole': [batch_core], 'needs': batch_needs}}
endif

# pyproject.toml's oldest Python.
stable_abi = meson.version().version_compare('>=1.3') ? {'limited_api': '3.10'} : {}

foreach name, module : modules
  source = custom_target(
    output: name + '.c',
    command: [python, files('declare.py'), name, meson.project_source_root() / 'include', '@OUTPUT@'],
    build_always_stale: true, # cffi leaves the file alone unless a header has changed
  )
  python.extension_module(
    name,
    source,
    include_directories: [public_include, private_include],
    link_with: shared_core,
    link_whole: module['link_whole'],
    dependencies: [python.dependency()] + module['needs'],
    override_options: ['warning_level=1', 'optimization=1'],
    install: true,
    install_dir: package,
    install_rpath: '$ORIGIN',
    install_tag: 'python-runtime',
    kwargs: stable_abi,
  )
endforeach

caches = ['__pycache__']
foreach folder : ['_binding', '_config', '_sampling', 'command', 'transformers']
  caches += folder / '__pycache__'
endforeach

install_subdir(
  'logitkit',
  install_dir: python.get_install_dir(pure: false),
  exclude_files: ['_binding/core_glue.c', '_binding/batch_glue.c'],
  exclude_directories: caches,
  install_tag: 'python-runtime',
)
