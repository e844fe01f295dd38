common_sources += files(
  'code_cache.c',
  'frames.c',
  'history.c',
  'hotspot.c',
  'instructions.c',
  'interpreter.c',
  'layout.c',
  'methods.c',
  'names.c',
  'scopes.c',
  'threads.c',
  'walk.c',
)
