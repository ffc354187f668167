foreach name : ['control', 'draws', 'parameters', 'reasoning']
  program = executable(name, name + '.c', dependencies: [tour_dep, logitkit_dep])
  test('sampler/' + name, program, timeout: 600)
endforeach

save = executable('save', 'save.c', dependencies: [tour_dep, logitkit_internal_dep])
test('sampler/save', save, timeout: 600)

philox = executable('philox', 'philox.c', dependencies: [oracle_dep, logitkit_internal_dep])
test('sampler/philox', philox, timeout: 600)
