oracle_dep = declare_dependency(
  link_with: static_library(
    'oracle',
    files(
      'calls.c',
      'choices.c',
      'compare.c',
      'compare_trace.c',
      'control.c',
      'edits.c',
      'kernels.c',
      'kinds.c',
      'marks.c',
      'model.c',
      'ranking.c',
      'stages.c',
      'step.c',
      'twin.c',
    ),
    include_directories: [public_include, private_include], # for the type of a source,
    dependencies: test_base_deps,
  ),
  dependencies: test_support_dep,
)
