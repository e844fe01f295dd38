daemon_sources += files(
  'adopt.c',
  'announce.c',
  'census.c',
  'cgroups.c',
  'rules.c',
  'thread_map.c',
  'tracker.c',
)
