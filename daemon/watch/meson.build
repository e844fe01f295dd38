daemon_sources += files(
  'activity.c',
  'adopt.c',
  'announce.c',
  'census.c',
  'cgroups.c',
  'rules.c',
  'thread_map.c',
  'tracker.c',
)
