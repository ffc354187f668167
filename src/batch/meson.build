# A library of its own, so that the core never brings a second OpenMP runtime into an engine.
batch_core = static_library(
  'batch_core',
  files('affinity.c', 'batch.c', 'cores.c', 'fork.c', 'pool.c', 'quota.c'),
  c_args: '-D_GNU_SOURCE',
  include_directories: [public_include, private_include],
  dependencies: batch_needs,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)

logitkit_batch = library(
  'logitkit-batch',
  objects: batch_core.extract_all_objects(recursive: false),
  link_with: logitkit,
  dependencies: batch_needs,
  version: meson.project_version(),
  soversion: soversion,
  install: true,
  install_rpath: '$ORIGIN', # finds the core library wherever the prefix is moved
)

logitkit_batch_dep = declare_dependency(link_with: logitkit_batch, dependencies: logitkit_dep)
meson.override_dependency('logitkit-batch', logitkit_batch_dep)

# For tests, which reach the hidden functions too.
logitkit_batch_internal_dep = declare_dependency(
  link_with: batch_core,
  dependencies: [logitkit_internal_dep] + batch_needs,
)
