foreach name : ['bounds', 'exact_cuts']
  program = executable(name, name + '.c', dependencies: [test_support_dep, logitkit_internal_dep])
  test('select/' + name, program, timeout: 600)
endforeach
