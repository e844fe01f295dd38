daemon_sources += files(
  'keeper.c',
  'launch.c',
  'manager.c',
  'session.c',
  'settings.c',
  'state_dir.c',
  'usage.c',
)
