private_include = include_directories('.')
libm = cc.find_library('m', required: false)
# SLEEF 4 lacks the functions that give the same bits on every CPU.
sleef = dependency('sleef', version: ['>=3.5', '<4'], required: get_option('sleef'))

# A contracted multiply and add rounds once, not twice, and so differs between CPUs.
library_args = ['-ffp-contract=off', '-fno-math-errno']
if get_option('tests')
  library_args += '-DLK_BUILD_ASSERTS'
endif
if sleef.found()
  library_args += '-DLK_BUILD_SLEEF'
endif

# Only a backend's own files get its flags, so that one binary runs on every CPU.
backend_args = {'scalar': []}
if host_machine.cpu_family() == 'x86_64'
  library_args += '-DLK_BUILD_X86'
  avx2_args = ['-mavx2', '-mfma', '-mf16c', '-mpopcnt']
  avx512_args = ['-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl']
  if get_option('simde')
    library_args += '-DLK_BUILD_SIMDE'
    avx512_args = ['-I' + meson.project_source_root() / 'tests/simde', '-Wno-psabi']
    avx512_args += '-O1' # gcc takes minutes over the unrolled emulation at -O3
  endif
  backend_args += {'avx2': avx2_args, 'avx512': avx2_args + avx512_args}
elif host_machine.cpu_family() == 'aarch64' and host_machine.endian() == 'little'
  library_args += '-DLK_BUILD_NEON'
  backend_args += {'neon': []}
endif

backends = []
foreach name, args : backend_args
  backends += static_library(
    'backend_' + name,
    [name / 'kernels.c', name / 'methods.c', name / 'head.c'] + (sleef.found() ? [name / 'sleef.c'] : []),
    c_args: library_args + args,
    include_directories: [public_include, private_include],
    dependencies: sleef.partial_dependency(compile_args: true, includes: true),
    gnu_symbol_visibility: 'hidden',
    pic: true,
  )
endforeach

core = static_library(
  'core',
  files(
    'base/about.c',
    'base/doubles.c',
    'base/seal.c',
    'cpu/backend.c',
    'cpu/features.c',
    'cpu/head.c',
    'cpu/methods.c',
    'cpu/sleef.c',
    'head/build.c',
    'head/code.c',
    'head/encode.c',
    'head/format.c',
    'head/frame.c',
    'head/index.c',
    'head/probe.c',
    'head/query.c',
    'head/risk.c',
    'head/threads.c',
    'head/tune.c',
    'head/weights.c',
    'history/counts.c',
    'history/document.c',
    'history/dry.c',
    'history/history.c',
    'history/ngrams.c',
    'history/trie.c',
    'kernels/cut.c',
    'kernels/edit.c',
    'kernels/exp_log.c',
    'kernels/softmax.c',
    'methods/beam_step.c',
    'methods/beams.c',
    'methods/contrast.c',
    'methods/cosines.c',
    'methods/diversity.c',
    'methods/dola.c',
    'methods/mmr.c',
    'methods/residual.c',
    'methods/rows.c',
    'methods/score.c',
    'methods/speculation.c',
    'request/chain.c',
    'request/fields.c',
    'request/request.c',
    'sampler/adaptive.c',
    'sampler/control.c',
    'sampler/learning.c',
    'sampler/lists.c',
    'sampler/mirostat.c',
    'sampler/params.c',
    'sampler/presets.c',
    'sampler/random.c',
    'sampler/reasoning.c',
    'sampler/restore.c',
    'sampler/sampler.c',
    'sampler/save.c',
    'sampler/settings.c',
    'sampler/text.c',
    'select/crossing.c',
    'select/cuts.c',
    'select/draw.c',
    'select/estimate.c',
    'select/gather.c',
    'select/leaders.c',
    'select/list.c',
    'select/nucleus.c',
    'select/patch.c',
    'select/quickselect.c',
    'select/ranking.c',
    'select/run.c',
    'select/scan.c',
    'select/search.c',
    'select/sort.c',
    'select/sums.c',
    'select/sweep.c',
    'select/typical.c',
    'select/view.c',
    'select/workspace.c',
    'step/bans.c',
    'step/custom.c',
    'step/edit_bounds.c',
    'step/edits.c',
    'step/outputs.c',
    'step/rest.c',
    'step/screen.c',
    'step/shortlist.c',
    'step/stages.c',
    'step/step.c',
    'step/tokens.c',
    'step/trace.c',
    'watermark/detect.c',
    'watermark/mark.c',
  ),
  c_args: library_args,
  include_directories: [public_include, private_include],
  gnu_symbol_visibility: 'hidden',
  pic: true,
)

objects = []
foreach part : [core] + backends
  objects += part.extract_all_objects(recursive: false)
endforeach

logitkit = library(
  'logitkit',
  objects: objects,
  dependencies: [libm, sleef],
  version: meson.project_version(),
  soversion: 0,
  install: true,
)

logitkit_dep = declare_dependency(link_with: logitkit, include_directories: public_include)
meson.override_dependency('logitkit', logitkit_dep)

# For tests, which reach the hidden functions too.
logitkit_internal_dep = declare_dependency(
  link_with: [core] + backends,
  compile_args: library_args,
  include_directories: [public_include, private_include],
  dependencies: [libm, sleef],
)
