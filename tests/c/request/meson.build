request = executable(
  'request',
  'request.c',
  c_args: '-DPAGE="@0@"'.format(meson.project_source_root() / 'docs/reference/requests.md'),
  dependencies: [test_support_dep, logitkit_dep],
)
test('request/request', request, timeout: 600)
