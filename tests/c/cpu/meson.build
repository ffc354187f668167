choice = executable('choice', 'choice.c', c_args: kernel_test_args, dependencies: kernel_test_deps)
test('cpu/choice', choice, timeout: 600)

# For the tests of dispatch.
executable('probe', 'probe.c', dependencies: logitkit_dep, build_by_default: false)
