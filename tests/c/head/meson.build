head_toy_dep = declare_dependency(
  link_with: static_library(
    'head_toy',
    files('toy.c', 'trials.c'),
    include_directories: [public_include, private_include],
    dependencies: test_base_deps,
  ),
  dependencies: [oracle_dep, logitkit_internal_dep],
)

foreach name : ['bounds', 'calls', 'risk', 'rows', 'saved', 'steps', 'stopping', 'table', 'transform', 'trust']
  program = executable(
    name,
    name + '.c',
    link_with: kernel_test_support,
    dependencies: head_toy_dep,
  )
  test('head/' + name, program, timeout: 600)
endforeach

# For ./dev conform.
executable('real', 'real.c', dependencies: head_toy_dep, build_by_default: false)

if host_machine.system() == 'linux'
  program = executable('memory', 'memory.c', dependencies: [head_toy_dep, watched_heap])
  test('head/memory', program, timeout: 600)
endif
