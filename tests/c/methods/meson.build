method_inputs = static_library(
  'method_inputs',
  'inputs.c',
  include_directories: public_include,
  dependencies: test_base_deps,
)

foreach name : [
  'speculation',
  'contrast',
  'diversity',
  'table',
  'digest',
  'beam_step',
  'beams',
  'mmr',
  'drafts',
  'score',
] + (host_machine.system() == 'linux' ? ['memory'] : [])
  program = executable(
    name,
    name + '.c',
    c_args: kernel_test_args,
    link_args: name == 'memory' ? '-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc' : [],
    link_with: [method_inputs, kernel_test_support],
    dependencies: [oracle_dep, logitkit_internal_dep],
  )
  test('methods/' + name, program, timeout: 600)
endforeach
