daemon_sources += files(
  'maps.c',
  'procfs.c',
)
