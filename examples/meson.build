demo = executable('demo', 'demo.c', dependencies: logitkit_dep)
test('demo', demo, args: files('data/gpt2.bin'), suite: 'plain', timeout: 600)

methods = executable('methods', 'methods.c', dependencies: logitkit_dep)
test('methods', methods, suite: 'plain', timeout: 600)

# macOS has no pthread barriers.
if cc.has_header_symbol('pthread.h', 'pthread_barrier_init', args: '-D_POSIX_C_SOURCE=200809L')
  own_threads = executable(
    'own_threads',
    'own_threads.c',
    dependencies: [logitkit_dep, dependency('threads')],
  )
  test('own_threads', own_threads, suite: 'plain', timeout: 600)
endif

if get_option('llama') != ''
  executable('generate', 'llama.cpp/generate.c', dependencies: logitkit_llama_head_dep, build_rpath: llama_rpath)
endif

if with_batch
  subdir('server')
endif
