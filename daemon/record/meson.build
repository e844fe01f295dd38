daemon_sources += files(
  'feed.c',
  'kernel_code.c',
  'modules.c',
  'programs.c',
  'recorder.c',
  'recording.c',
  'roots.c',
  'scribe.c',
  'wall_spans.c',
)
