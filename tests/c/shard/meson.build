shard_dep = declare_dependency(
  link_with: static_library(
    'shard_support',
    files('cases.c', 'ranks.c'),
    include_directories: public_include,
    dependencies: test_base_deps,
  ),
  dependencies: [oracle_dep, logitkit_internal_dep, dependency('threads')],
)

foreach name : ['tokens', 'faults']
  if name == 'tokens' or host_machine.system() == 'linux'
    heap = name == 'faults' ? [watched_heap] : []
    program = executable('shard_' + name, name + '.c', dependencies: [shard_dep] + heap)
    test('shard/' + name, program, timeout: 600)
  endif
endforeach
