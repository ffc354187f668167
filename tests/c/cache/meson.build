test('cache/setup', executable('setup', 'setup.c', dependencies: head_toy_dep), timeout: 600)
