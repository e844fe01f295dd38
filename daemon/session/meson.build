daemon_sources += files(
  'access.c',
  'config_events.c',
  'launch.c',
  'manager.c',
  'mark.c',
  'resume.c',
  'retention.c',
  'session.c',
  'usage.c',
)
