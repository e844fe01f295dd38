common_sources += files(
  'aarch64.c',
  'cache.c',
  'chain.c',
  'evaluate.c',
  'unwind.c',
  'x86_64.c',
)
common_sources += files('trace.c')
