daemon_sources += files(
  'quota.c',
)
