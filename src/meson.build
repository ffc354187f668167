private_include = include_directories('.')
libm = cc.find_library('m', required: false)
# SLEEF 4 lacks the functions that give the same bits on every CPU.
sleef = dependency('sleef', version: ['>=3.5', '<4'], required: get_option('sleef'))

# A contracted multiply and add rounds once, not twice, and so differs between CPUs.
float_args = cc.get_supported_arguments('-ffp-contract=off', '-fno-math-errno')
library_args = []
if get_option('tests')
  library_args += '-DLK_BUILD_ASSERTS'
endif
if sleef.found()
  library_args += '-DLK_BUILD_SLEEF'
endif
dll_args = []
if host_machine.system() == 'windows' and get_option('default_library') != 'static'
  library_args += '-DLK_BUILD_DLL'
  dll_args = cc.get_id() == 'gcc' ? ['-static-libgcc'] : [] # or it needs a DLL of gcc's beside it
endif

# CMake and the single file read this list too. No file needs a flag: a backend names its own
# instruction sets, and is empty on another architecture.
sources = import('fs').read('sources.txt').split()

if not whole
  known = []
  optional = []
  wanted = []
  foreach line : import('fs').read('parts.txt').strip().split('\n')
    if line.startswith('#')
      continue
    endif
    known += line.split()[0]
    foreach pattern : line.split()
      foreach source : pattern.contains('/') ? sources : []
        optional += source.contains(pattern) ? source : []
        wanted += source.contains(pattern) and known[-1] in get_option('parts') ? source : []
      endforeach
    endforeach
  endforeach

  library_args += '-DLK_MINIMAL'
  foreach name : get_option('parts')
    assert(name in known, 'there is no part "' + name + '"; choose from ' + ', '.join(known))
    library_args += '-DLK_WITH_' + name.to_upper()
  endforeach
  every_source = sources
  sources = []
  foreach source : every_source
    sources += source in wanted or source not in optional ? source : []
  endforeach
endif
parts = {'core': [sources, float_args]}

if get_option('simde')
  native_sources = []
  emulated_sources = []
  foreach source : sources
    if source.startswith('avx512/') or source == 'cpu/backend.c'
      emulated_sources += source
    else
      native_sources += source
    endif
  endforeach
  simde_args = float_args + ['-I' + meson.project_source_root() / 'tests/builds/simde', '-Wno-psabi']
  simde_args += ['-DLK_BUILD_SIMDE', '-mavx2', '-mfma', '-mf16c', '-mpopcnt']
  simde_args += '-O1' # gcc takes minutes over the unrolled emulation at -O3
  parts = {'core': [native_sources, float_args], 'emulated': [emulated_sources, simde_args]}
elif get_option('single_file')
  single_file = custom_target(
    output: ['logitkit.c', 'logitkit.h'],
    command: [find_program('../dev'), 'single-file', '@OUTDIR@'],
    build_always_stale: true,
  )
  parts = {'core': [single_file, ['-O2', '-std=gnu17']]} # as `cc -O2` builds it
endif

archives = []
objects = []
foreach name, part : parts
  archives += static_library(
    name,
    part[0],
    c_args: library_args + part[1],
    include_directories: [public_include, private_include],
    dependencies: sleef.partial_dependency(compile_args: true, includes: true),
    gnu_symbol_visibility: 'hidden',
    pic: true,
  )
  objects += archives[-1].extract_all_objects(recursive: false)
endforeach

logitkit = library(
  'logitkit',
  objects: objects,
  dependencies: [libm, sleef],
  link_args: dll_args,
  version: meson.project_version(),
  soversion: soversion,
  install: true,
)

logitkit_dep = declare_dependency(link_with: logitkit, include_directories: public_include)
meson.override_dependency('logitkit', logitkit_dep)

# For tests, which reach the hidden functions too.
logitkit_internal_dep = declare_dependency(
  link_with: archives,
  compile_args: library_args + float_args,
  include_directories: [public_include, private_include],
  dependencies: [libm, sleef],
)
