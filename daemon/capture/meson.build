daemon_sources += files(
  'capture.c',
  'count_plan.c',
  'merge.c',
  'meter.c',
  'pace.c',
  'peeker.c',
  'reader.c',
  'ring.c',
  'sampling.c',
  'scope.c',
  'stream.c',
)
