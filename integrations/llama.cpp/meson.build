llama_prefix = get_option('llama')
llama_rpath = llama_prefix / 'lib'

# Last on the include path, because a conda prefix holds other packages' headers too.
logitkit_llama_dep = declare_dependency(
  sources: files('logitkit-llama.c'),
  include_directories: include_directories('.'),
  compile_args: ['-idirafter', llama_prefix / 'include'],
  dependencies: [logitkit_dep, libm, cc.find_library('llama', dirs: llama_rpath)],
)

logitkit_llama_head_dep = declare_dependency(
  sources: files(
    'head/dry_run.c',
    'head/head.c',
    'head/matmul.c',
    'head/scorer.c',
    'head/tail.c',
    'head/threads.c',
  ),
  dependencies: [
    logitkit_llama_dep,
    cc.find_library('ggml-base', dirs: llama_rpath),
    cc.find_library('ggml-cpu', dirs: llama_rpath),
  ],
)
