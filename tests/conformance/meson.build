replay = executable(
  'replay',
  'replay.c',
  c_args: '-DRECORDED="@0@"'.format(meson.current_source_dir() / 'recorded'),
  dependencies: [test_support_dep, logitkit_dep],
)
test('conformance/replay', replay, timeout: 600)
