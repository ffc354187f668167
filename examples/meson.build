demo = executable('demo', 'demo.c', dependencies: logitkit_dep)
test('demo', demo, args: files('data/gpt2.bin'), suite: 'plain')
