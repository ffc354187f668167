toy_dep = declare_dependency(
  sources: 'toy.c',
  dependencies: cc.find_library('ggml-base', dirs: llama_rpath),
)

foreach name, more : {'chain': [], 'features': [toy_dep], 'head': [toy_dep, logitkit_llama_head_dep]}
  program = executable(
    name,
    name + '.c',
    dependencies: [test_support_dep, logitkit_llama_dep] + more,
    build_rpath: llama_rpath,
  )
  test('llama/' + name, program, timeout: 600)
endforeach

executable('real_model', 'real_model.c', dependencies: logitkit_llama_head_dep, build_rpath: llama_rpath)
