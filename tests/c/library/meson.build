foreach name : ['arguments', 'digest', 'same_bits', 'silent']
  program = executable(name, name + '.c', dependencies: [tour_dep, logitkit_dep])
  test('library/' + name, program, timeout: 600)
endforeach

if host_machine.system() == 'windows' # where library/digest has the DLL
  program = executable('digest_static', 'digest.c', dependencies: [tour_dep, logitkit_internal_dep])
  test('library/digest_static', program, timeout: 600)
endif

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
    dependencies: fault_deps + more,
  )
  test('library/' + name, program, timeout: 600)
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
