exact_cuts = executable(
  'exact_cuts',
  'exact_cuts.c',
  dependencies: [test_support_dep, logitkit_internal_dep],
)
test('select/exact_cuts', exact_cuts, timeout: 600)
