foreach name : ['calls', 'control', 'index', 'kernels', 'marks', 'methods', 'requests', 'saved']
  helpers = name == 'index' ? head_toy_dep : tour_dep
  replay = executable(
    'replay_' + name,
    [name + '.c', 'replay.c'],
    dependencies: name == 'index' ? helpers : [helpers, logitkit_internal_dep],
  )
  test('fuzz/' + name, replay, args: meson.current_source_dir() / 'corpus' / name, timeout: 600)

  if get_option('fuzz')
    executable(
      'fuzz_' + name,
      name + '.c',
      link_args: '-fsanitize=fuzzer',
      dependencies: [helpers, logitkit_internal_dep],
    )
  endif
endforeach
