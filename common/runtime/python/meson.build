common_sources += files(
  'code.c',
  'frame_probe.c',
  'layouts.c',
  'lines.c',
  'methods.c',
  'python.c',
  'str.c',
  'walk.c',
)
