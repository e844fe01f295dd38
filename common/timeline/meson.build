common_sources += files(
  'moved.c',
  'space.c',
  'timeline.c',
)
