daemon_sources += files(
  'pubsub.c',
)
