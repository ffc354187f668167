api_helpers = static_library(
  'api_helpers',
  files('example.c', 'outputs.c'),
  include_directories: public_include,
  dependencies: test_base_deps,
)

# The slowest come first, so that parallel runs end together.
foreach name : [
  'step',
  'history',
  'same_bits',
  'kernels',
  'digest',
  'draws',
  'forget',
  'sparse',
  'custom',
  'control',
  'reasoning',
  'save',
  'silent',
  'stages',
  'edits',
  'rows',
  'arguments',
  'parameters',
  'corners',
]
  program = executable(
    name,
    name + '.c',
    link_with: api_helpers,
    dependencies: [oracle_dep, logitkit_dep],
  )
  test('api/' + name, program, timeout: 600)
endforeach

if host_machine.system() == 'windows' # where api/digest has the DLL
  program = executable(
    'digest_static',
    'digest.c',
    link_with: api_helpers,
    dependencies: [oracle_dep, logitkit_internal_dep],
  )
  test('api/digest_static', program, timeout: 600)
endif

request = executable(
  'request',
  'request.c',
  c_args: '-DPAGE="@0@"'.format(meson.project_source_root() / 'docs/requests.md'),
  dependencies: [test_support_dep, logitkit_dep],
)
test('api/request', request, timeout: 600)

philox = executable('philox', 'philox.c', dependencies: [oracle_dep, logitkit_internal_dep])
test('api/philox', philox, timeout: 600)

exact_cuts = executable(
  'exact_cuts',
  'exact_cuts.c',
  dependencies: [test_support_dep, logitkit_internal_dep],
)
test('api/exact_cuts', exact_cuts, timeout: 600)
