tour_dep = declare_dependency(
  link_with: static_library(
    'tour',
    files('loaded.c', 'tour.c', 'tour_methods.c'),
    include_directories: public_include,
    dependencies: test_base_deps,
  ),
  dependencies: oracle_dep,
)

if host_machine.system() != 'linux'
  subdir_done()
endif

fault_deps = [
  tour_dep,
  with_batch ? logitkit_batch_internal_dep : logitkit_internal_dep,
  dependency('threads'),
]
fault_args = [
  '-D_GNU_SOURCE',
  '-DWITH_BATCH=@0@'.format(with_batch.to_int()),
  '-DWITH_SINGLE_FILE=@0@'.format(get_option('single_file').to_int()),
  '-DWITH_TRUE_FRAMES=@0@'.format(
    (get_option('b_sanitize') == 'none' and not get_option('simde')).to_int(),
  ),
]
watched_heap = declare_dependency(
  sources: 'heap.c',
  link_args: '-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free',
)

foreach name, more : {
  'allocation': [watched_heap],
  'footprint': [watched_heap],
  'threads': [],
  'hosts': [],
  'flags': [],
  'refills': [declare_dependency(link_args: '-Wl,--wrap=lk_active_kernels')],
}
  program = executable(
    name,
    name + '.c',
    c_args: fault_args,
    link_with: api_helpers,
    dependencies: fault_deps + more,
  )
  test('faults/' + name, program, timeout: 600)
endforeach

# For ./dev harden.
executable('digests', 'digests.c', dependencies: fault_deps, build_by_default: false)
if with_batch
  executable(
    'limits',
    'limits.c',
    c_args: fault_args,
    dependencies: fault_deps + watched_heap,
    build_by_default: false,
  )
endif
