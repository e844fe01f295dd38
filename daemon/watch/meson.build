daemon_sources += files(
  'adopt.c',
  'announce.c',
  'census.c',
  'cgroups.c',
  'procfs.c',
  'rules.c',
  'thread_map.c',
  'tracker.c',
)
