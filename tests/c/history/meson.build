foreach name : ['forget', 'history']
  program = executable(name, name + '.c', dependencies: [tour_dep, logitkit_dep])
  test('history/' + name, program, timeout: 600)
endforeach
