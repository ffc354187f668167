cmocka_dep = dependency('cmocka', required: not meson.is_cross_build())
if not cmocka_dep.found()
  cmocka_dep = declare_dependency(include_directories: 'builds/cross')
endif
test_include = include_directories('.')
test_base_deps = [
  cmocka_dep,
  cc.find_library('m', required: false),
  # The oracle rounds after each float32 operation, as the semantics do.
  declare_dependency(compile_args: '-ffp-contract=off', include_directories: test_include),
]
# Only the library's code is on trial, and the tests' own takes twice as long to build at -O3.
test_base_deps += declare_dependency(compile_args: '-O1')
if get_option('fuzz')
  # The fuzzer should steer by the library's branches, not by the oracle's.
  test_base_deps += declare_dependency(compile_args: '-fno-sanitize-coverage=inline-8bit-counters,pc-table')
endif

subdir('support')
subdir('c')
subdir('conformance')
if host_machine.system() != 'windows' # which has no glob()
  subdir('fuzz')
endif
if get_option('llama') != ''
  subdir('integrations/llama_cpp/api')
endif
