batch_programs = {'results': []}
if host_machine.system() == 'linux'
  batch_programs += {'quota': [], 'threads': ['-Wl,--wrap=lk_sample,--wrap=lk_cpu_quota']}
  batch_programs += {'topology': ['-Wl,--wrap=lk_cpu_quota']}
  if not meson.is_cross_build() # it starts itself again
    batch_programs += {'environment': []}
  endif
  # A sanitizer has an allocator of its own.
  if get_option('b_sanitize') == 'none'
    batch_programs += {'memory': []}
  endif
endif

# These tests start more threads than there are cores, so none may spin.
passive = {'OMP_WAIT_POLICY': 'passive'}

foreach name, link_args : batch_programs
  program = executable(
    name,
    name + '.c',
    'fixture.c',
    c_args: '-D_GNU_SOURCE',
    link_args: link_args,
    dependencies: [test_support_dep, logitkit_batch_internal_dep],
  )
  test('batch/' + name, program, env: passive, timeout: 600)
  if name == 'threads'
    bound = passive + {'OMP_PROC_BIND': 'true', 'OMP_PLACES': 'threads'}
    test('batch/bound-threads', program, env: bound, timeout: 600)
  endif
endforeach
