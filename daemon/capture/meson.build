daemon_sources += files(
  'capture.c',
  'count_plan.c',
  'merge.c',
  'meter.c',
  'reader.c',
  'ring.c',
  'sampling.c',
  'stream.c',
)
