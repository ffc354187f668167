foreach name : ['statistics', 'steps']
  program = executable(
    'watermark_' + name,
    [name + '.c', 'marked.c'],
    link_with: kernel_test_support,
    dependencies: head_toy_dep,
  )
  test('watermark/' + name, program, timeout: 600)
endforeach
