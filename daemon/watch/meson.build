daemon_sources += files(
  'adopt.c',
  'census.c',
  'cgroups.c',
  'connector.c',
  'procfs.c',
  'rules.c',
  'thread_map.c',
  'tracker.c',
)
