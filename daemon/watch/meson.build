daemon_sources += files(
  'census.c',
  'connector.c',
  'procfs.c',
  'thread_map.c',
  'tracker.c',
)
