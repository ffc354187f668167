request = executable('request', 'request.c', dependencies: [test_support_dep, logitkit_dep])
test('request/request', request, timeout: 600)
