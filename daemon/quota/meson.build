daemon_sources += files(
  'query_child.c',
  'query_process.c',
  'quota.c',
)
