server = executable('server', 'main.c', 'server.c', 'toy.c', dependencies: logitkit_batch_dep)
test('server', server, suite: 'plain', timeout: 600)
