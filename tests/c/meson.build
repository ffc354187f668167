# A folder tests the folder of src/ that has its name, and library/ tests all of them at once.
subdir('kernels')
subdir('cpu')
subdir('select')
subdir('step')
subdir('sampler')
subdir('history')
subdir('request')
subdir('methods')
subdir('head')
subdir('cache')
subdir('watermark')
subdir('library')
if host_machine.system() != 'windows' # which has no pthreads
  subdir('shard')
endif
if with_batch
  subdir('batch')
  subdir('examples')
endif
