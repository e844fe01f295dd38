common_sources += files(
  'jit_dump.c',
  'jit_log.c',
  'jit_names.c',
  'probe.c',
  'runtime.c',
  'runtime_stack.c',
)

if get_option('runtimes')
  subdir('python')
  subdir('hotspot')
  subdir('v8')
  subdir('php')
  subdir('ruby')
endif
subdir('reader')
