common_sources += files(
  'aarch64.c',
  'cache.c',
  'chain.c',
  'evaluate.c',
  'no_cfi.c',
  'switch.c',
  'trace.c',
  'unwind.c',
  'x86_64.c',
)
