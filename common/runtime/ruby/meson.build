common_sources += files(
  'detect.c',
  'layouts.c',
  'lines.c',
  'names.c',
  'ruby.c',
  'ruby_probe.c',
  'walk.c',
  'yjit.c',
)
