common_sources += files(
  'code.c',
  'debug.c',
  'file.c',
  'import.c',
  'jit.c',
  'names.c',
  'slice.c',
)
