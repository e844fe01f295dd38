daemon_sources += files(
  'access.c',
  'config.c',
  'keeper.c',
  'launch.c',
  'manager.c',
  'revive.c',
  'session.c',
  'settings.c',
  'state_dir.c',
  'usage.c',
)
