# A test program adds logitkit_dep or logitkit_internal_dep to any of these.
test_support_dep = declare_dependency(
  link_with: static_library(
    'test_support',
    files('digest.c', 'fair.c', 'floats.c', 'rng.c', 'rows.c', 'runner.c'),
    include_directories: public_include,
    dependencies: test_base_deps,
  ),
  dependencies: test_base_deps,
)

subdir('oracle')

# The oracle, small examples by hand, and a tour of every call.
tour_dep = declare_dependency(
  link_with: static_library(
    'tour',
    files('example.c', 'loaded.c', 'outputs.c', 'tour.c', 'tour_methods.c'),
    include_directories: public_include,
    dependencies: test_base_deps,
  ),
  dependencies: oracle_dep,
)

# For Linux's linkers.
watched_heap = declare_dependency(
  sources: 'heap.c',
  link_args: '-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free',
)
