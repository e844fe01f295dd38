common_sources += files(
  'cells.c',
  'context.c',
  'counting.c',
  'markers.c',
  'metadata.c',
  'misses.c',
  'query.c',
  'resolver.c',
  'scan.c',
  'services.c',
  'spool.c',
)
