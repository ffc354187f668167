kernel_test_deps = [test_support_dep, logitkit_internal_dep]
kernel_test_args = [
  '-DWITH_SLEEF=@0@'.format(sleef.found().to_int()),
  '-DWITH_X86_BACKENDS=@0@'.format(
    (host_machine.cpu_family() == 'x86_64' and not get_option('simde')).to_int(),
  ),
]
kernel_test_support = static_library(
  'kernel_test_support',
  files('errors.c', 'guarded.c', 'trial.c'),
  dependencies: kernel_test_deps,
)

foreach name : ['public', 'table', 'accuracy']
  program = executable(
    name,
    name + '.c',
    c_args: kernel_test_args,
    link_with: kernel_test_support,
    dependencies: kernel_test_deps,
  )
  test('kernels/' + name, program, timeout: 600)
endforeach

float64 = executable('float64', 'float64.c', dependencies: [tour_dep, logitkit_dep])
test('kernels/float64', float64, timeout: 600)

# For ./dev sweep.
executable(
  'sweep',
  'sweep.c',
  link_with: kernel_test_support,
  dependencies: kernel_test_deps,
  build_by_default: false,
)
