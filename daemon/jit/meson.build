daemon_sources += files(
  'follower.c',
  'place.c',
  'tail.c',
)
