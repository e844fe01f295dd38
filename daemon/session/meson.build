daemon_sources += files(
  'access.c',
  'config.c',
  'keeper.c',
  'launch.c',
  'manager.c',
  'mark.c',
  'revive.c',
  'session.c',
  'settings.c',
  'state_dir.c',
  'trigger_settings.c',
  'usage.c',
)
