common_sources += files(
  'debug.c',
  'file.c',
  'import.c',
  'jit.c',
  'names.c',
  'slice.c',
)
