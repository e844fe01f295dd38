common_sources += files(
  'space.c',
  'timeline.c',
)
