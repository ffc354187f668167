cmocka_dep = dependency('cmocka', required: not meson.is_cross_build())
if not cmocka_dep.found()
  cmocka_dep = declare_dependency(include_directories: 'cross')
endif
test_include = include_directories('.')
test_base_deps = [
  cmocka_dep,
  cc.find_library('m', required: false),
  # The oracle rounds after each float32 operation, as the semantics do.
  declare_dependency(compile_args: '-ffp-contract=off', include_directories: test_include),
]
if get_option('fuzz')
  # The fuzzer should steer by the library's branches, not by the oracle's.
  test_base_deps += declare_dependency(compile_args: '-fno-sanitize-coverage=inline-8bit-counters,pc-table')
endif

# A test program adds logitkit_dep or logitkit_internal_dep to this.
test_support_dep = declare_dependency(
  link_with: static_library(
    'test_support',
    files(
      'support/digest.c',
      'support/fair.c',
      'support/floats.c',
      'support/rng.c',
      'support/rows.c',
      'support/runner.c',
    ),
    include_directories: public_include,
    dependencies: test_base_deps,
  ),
  dependencies: test_base_deps,
)

subdir('kernels')
subdir('runner')
subdir('oracle')
subdir('api')
subdir('methods')
if with_batch
  subdir('batch')
  subdir('server')
endif
subdir('faults')
subdir('head')
subdir('cache')
subdir('watermark')
if host_machine.system() != 'windows' # which has no glob() and no pthreads
  subdir('shard')
  subdir('fuzz')
endif
subdir('conform')
if get_option('llama') != ''
  subdir('llama')
endif
