choice = executable('choice', 'choice.c', c_args: kernel_test_args, dependencies: kernel_test_deps)
test('cpu/choice', choice, timeout: 600)

# For the tests of dispatch.
executable('probe', 'probe.c', dependencies: logitkit_dep, build_by_default: false)

# These play other CPUs and systems to the sources of detection.
if host_machine.system() == 'linux' and not meson.is_cross_build()
  played = {'arm': ['linux', 'macos', 'windows']}
  if host_machine.cpu_family() == 'x86_64'
    played += {'x86': ['linux', 'macos']}
  endif
  foreach architecture, systems : played
    foreach system : systems
      name = system == 'linux' ? architecture : architecture + '-' + system
      program = executable(
        name,
        architecture + '.c',
        c_args: kernel_test_args + ['-D_DEFAULT_SOURCE', '-DAS_' + system.to_upper()],
        include_directories: system == 'linux' ? [] : 'systems',
        dependencies: kernel_test_deps,
      )
      test('cpu/' + name, program, timeout: 600)
    endforeach
  endforeach
endif
