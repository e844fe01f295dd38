common_sources += files(
  'jit_log.c',
  'jit_names.c',
)
