foreach name : ['calls', 'kernels', 'methods']
  replay = executable(
    'replay_' + name,
    [name + '.c', 'replay.c'],
    dependencies: [tour_dep, logitkit_dep],
  )
  test('fuzz/' + name, replay, args: meson.current_source_dir() / 'corpus' / name, timeout: 600)

  if get_option('fuzz')
    executable(
      'fuzz_' + name,
      name + '.c',
      link_args: '-fsanitize=fuzzer',
      dependencies: [tour_dep, logitkit_internal_dep],
    )
  endif
endforeach
