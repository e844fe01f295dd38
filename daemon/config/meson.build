daemon_sources += files(
  'config.c',
  'config_file.c',
  'settings.c',
  'trigger_settings.c',
)
