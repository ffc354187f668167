foreach name : ['calls', 'control', 'index', 'kernels', 'marks', 'methods', 'peers', 'requests', 'saved']
  helpers = {'index': head_toy_dep, 'peers': shard_dep}.get(name, tour_dep)
  replay = executable(
    'replay_' + name,
    [name + '.c', 'replay.c'],
    dependencies: name in ['index', 'peers'] ? helpers : [helpers, logitkit_internal_dep],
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
