common_sources += files(
  'cpus.c',
  'events.c',
  'record.c',
)
