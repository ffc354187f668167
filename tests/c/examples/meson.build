server_loop = executable(
  'server',
  'server.c',
  files('../../../examples/server/server.c', '../../../examples/server/toy.c'),
  include_directories: include_directories('../../../examples'),
  dependencies: [test_support_dep, logitkit_batch_dep],
)
test('examples/server', server_loop, timeout: 600)
