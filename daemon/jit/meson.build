daemon_sources += files(
  'follower.c',
  'loaded.c',
  'notifier.c',
  'place.c',
  'tail.c',
)
