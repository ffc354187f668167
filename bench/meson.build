in_wasm = host_machine.cpu_family() == 'wasm32'
bench_sleef = in_wasm ? [] : dependency('sleef')

floor_flags = {
  'x86_64': {
    'scalar': [],
    'portable': ['-msse4.2'],
    'avx2': ['-mavx2', '-mfma'],
    'avx512': ['-mavx512f', '-mavx512dq'],
  },
  'aarch64': {'scalar': [], 'neon': []},
  'wasm32': {'portable': ['-msimd128']},
}.get(host_machine.cpu_family(), {'scalar': []})

floors = []
foreach name, flags : floor_flags
  floors += static_library(
    'floors-' + name,
    'floors' / name + '.c',
    c_args: flags,
    dependencies: bench_sleef,
  )
endforeach

if 'portable' in floor_flags
  portable = executable(
    'portable',
    'portable.c',
    c_args: '-D_POSIX_C_SOURCE=200809L',
    link_with: floors,
    dependencies: [logitkit_dep, libm],
  )
  benchmark('portable', portable, timeout: 120)
  test('bench/portable', portable, args: '--once', suite: 'plain', timeout: 600)
endif
if in_wasm
  subdir_done()
endif

add_languages('cpp', native: false)

bench_dependencies = [
  logitkit_internal_dep,
  bench_sleef,
  cc.find_library('m'),
  dependency('benchmark'),
  dependency('hwloc'),
  dependency('threads'),
]

bench_sources = files(
  'floors/floors.c',
  'harness/case.c',
  'harness/drawable.c',
  'harness/helpers.c',
  'harness/machine.c',
  'harness/measure.c',
  'harness/memory.c',
  'harness/real.c',
  'harness/registry.c',
  'harness/rows.c',
  'harness/run.c',
  'harness/shim.cc',
  'harness/synthetic.c',
  'rivals/baseline.c',
  'workloads/history.c',
  'workloads/kernels.c',
  'workloads/methods.c',
  'workloads/requests.c',
  'workloads/sparse.c',
  'workloads/steps.c',
)

if with_batch
  bench_sources += files('workloads/batch.c')
  bench_dependencies += logitkit_batch_internal_dep
endif

# Linked whole, because workloads and rivals register themselves.
bench_core = static_library(
  'bench-core',
  bench_sources,
  c_args: [
    '-D_POSIX_C_SOURCE=200809L',
    '-DBENCH_DATA="@0@"'.format(meson.current_source_dir() / 'data'),
    '-DBENCH_COMPILER="@0@ @1@"'.format(cc.get_id(), cc.version()),
  ],
  dependencies: bench_dependencies,
)

bench_link = {
  'link_whole': bench_core,
  'link_with': floors,
  'link_language': 'cpp',
}
# See harness/memory.c.
wrap_allocator = ['-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=aligned_alloc,--wrap=free']

executable(
  'logitkit-bench',
  'harness/main.c',
  dependencies: bench_dependencies,
  link_args: wrap_allocator,
  kwargs: bench_link,
)

executable(
  'logitkit-bench-shards',
  'shards/main.c',
  c_args: '-D_GNU_SOURCE',
  link_with: bench_core,
  dependencies: bench_dependencies,
)

# The same program with llama.cpp and Highway, as a library. peers/host.py loads it and adds the
# Python peers.
bench_llama = get_option('bench_llama')
if bench_llama != ''
  highway = dependency('libhwy-contrib', version: '>=1.2')
  shared_library(
    'logitkit-bench-peers',
    'rivals/foreign.c',
    'rivals/highway.cc',
    'rivals/llama.c',
    c_args: ['-march=native', '-idirafter', bench_llama / 'include'],
    cpp_args: '-march=native',
    dependencies: [bench_dependencies, highway, cc.find_library('llama', dirs: bench_llama / 'lib')],
    link_args: wrap_allocator,
    build_rpath: bench_llama / 'lib',
    kwargs: bench_link,
  )
endif
