daemon_sources += files(
  'feed.c',
  'modules.c',
  'recorder.c',
  'recording.c',
  'scribe.c',
)
