common_sources += files(
  'arena.c',
  'buffer.c',
  'error.c',
  'file.c',
  'intern.c',
  'json.c',
  'log.c',
  'memory.c',
  'pool.c',
  'table.c',
  'text.c',
)
