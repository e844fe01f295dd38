daemon_sources += files(
  'alarm.c',
  'kept.c',
  'lookout.c',
  'pressure.c',
  'roster.c',
  'saver.c',
  'sensor.c',
  'triggers.c',
)
