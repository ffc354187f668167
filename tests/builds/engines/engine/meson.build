project('engine', 'c', 'cpp', default_options: ['c_std=c99', 'cpp_std=c++11'])

logitkit = dependency('logitkit', fallback: 'logitkit', default_options: 'default_library=static')
logitkit_batch = dependency('logitkit-batch', fallback: 'logitkit')

executable('ten_lines', 'ten_lines.c', dependencies: logitkit)
executable('everything', 'everything_cxx.cc', dependencies: logitkit_batch)
