executable(
  'misbehave',
  'misbehave.c',
  dependencies: [test_support_dep, logitkit_dep],
  build_by_default: false,
)
