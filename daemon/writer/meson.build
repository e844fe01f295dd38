daemon_sources += files(
  'state_dir.c',
  'writer.c',
)
