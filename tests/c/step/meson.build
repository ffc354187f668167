foreach name : ['corners', 'custom', 'edits', 'rows', 'seeded', 'sparse', 'stages']
  program = executable(name, name + '.c', dependencies: [tour_dep, logitkit_dep])
  test('step/' + name, program, timeout: 600)
endforeach
