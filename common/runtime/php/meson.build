common_sources += files(
  'build.c',
  'frame_probe.c',
  'frames.c',
  'join.c',
  'layout.c',
  'names.c',
  'php.c',
)
