daemon_sources += files(
  'eviction.c',
  'follower.c',
  'loaded.c',
  'notifier.c',
  'place.c',
  'tail.c',
)
