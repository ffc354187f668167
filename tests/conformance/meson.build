replay = executable(
  'replay',
  'replay.c',
  c_args: '-DRECORDED="@0@"'.format(meson.current_source_dir() / 'recorded'),
  dependencies: [test_support_dep, logitkit_dep],
)
test('conformance/replay', replay, timeout: 600)

parameters_page = executable(
  'parameters_page',
  'parameters_page.c',
  c_args: '-DPAGE="@0@"'.format(meson.project_source_root() / 'docs/reference/parameters.md'),
  dependencies: [test_support_dep, logitkit_dep],
)
test('conformance/parameters_page', parameters_page, timeout: 600)
