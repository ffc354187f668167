in_wasm = host_machine.cpu_family() == 'wasm32'

floor_flags = {
  'x86_64': {
    'portable': ['-msse4.2'],
    'avx2': ['-mavx2', '-mfma'],
    'avx512': ['-mavx512f', '-mavx512dq'],
  },
  'aarch64': {'neon': []},
  'wasm32': {'portable': ['-msimd128']},
}.get(host_machine.cpu_family(), {}) + {'scalar': []}

floors = []
foreach name, flags : floor_flags
  floors += static_library('floors-' + name, 'steps/floors' / name + '.c', c_args: flags)
endforeach

bench_sources = files(
  'steps/workloads/steps.c',
  'steps/workloads/kernels.c',
  'steps/workloads/sparse.c',
  'steps/workloads/requests.c',
  'steps/workloads/methods.c',
  'steps/floors/floors.c',
  'steps/harness/case.c',
  'steps/harness/drawable.c',
  'steps/harness/job.c',
  'steps/harness/measure.c',
  'steps/harness/npy.c',
  'steps/harness/options.c',
  'steps/harness/report.c',
  'steps/harness/rows.c',
  'steps/harness/run.c',
  'steps/harness/synthetic.c',
  'steps/harness/targets.c',
  'steps/rivals/baseline.c',
)

# The library is linked statically, so that harness/memory.c sees its allocations.
bench_dependencies = [logitkit_internal_dep, declare_dependency(include_directories: 'steps')]
wrap_allocator = []
if in_wasm
  bench_sources += files('steps/harness/wasm.c')
else
  add_languages('cpp', native: false)
  bench_sources += files(
    'steps/harness/machine.c',
    'steps/harness/memory.c',
    'steps/harness/shim.cc',
    'steps/rivals/user.c',
  )
  bench_dependencies += [
    dependency('benchmark'),
    dependency('hwloc'),
    dependency('threads'),
    cc.find_library('dl', required: false),
  ]
  wrap_allocator += '-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=aligned_alloc,--wrap=free'
endif
if with_batch
  bench_sources += files('steps/workloads/batch.c', 'steps/workloads/split.c')
  bench_dependencies += logitkit_batch_internal_dep
endif

bench_args = ['-D_DEFAULT_SOURCE', '-Wno-missing-field-initializers']
bench_core = static_library(
  'bench-core',
  bench_sources,
  c_args: bench_args + '-DBENCH_COMPILER="@0@ @1@"'.format(cc.get_id(), cc.version()),
  dependencies: bench_dependencies,
)

# Every object is linked, because workloads and rivals register themselves.
bench_link = {
  'objects': bench_core.extract_all_objects(recursive: false),
  'link_with': floors,
  'link_args': wrap_allocator,
  'link_language': in_wasm ? 'c' : 'cpp',
}

executable(
  'logitkit-bench',
  'steps/harness/main.c',
  dependencies: bench_dependencies,
  install: true,
  kwargs: bench_link,
)

# The same program with llama.cpp and Highway, as a library. steps/peers/ loads it, and adds the
# peers that are in Python.
bench_llama = get_option('bench_llama')
if bench_llama != ''
  highway = dependency('libhwy-contrib', version: '>=1.2')
  shared_library(
    'logitkit-bench-peers',
    'steps/rivals/llama.c',
    'steps/rivals/highway.cc',
    c_args: bench_args + ['-march=native', '-idirafter', bench_llama / 'include'],
    cpp_args: '-march=native',
    dependencies: [bench_dependencies, highway, cc.find_library('llama', dirs: bench_llama / 'lib')],
    build_rpath: bench_llama / 'lib',
    kwargs: bench_link,
  )
endif
