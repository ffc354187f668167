chain = executable(
  'chain',
  'chain.c',
  dependencies: [test_support_dep, logitkit_llama_dep],
  build_rpath: llama_rpath,
)
test('llama/chain', chain)
