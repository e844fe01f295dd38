daemon_sources += files(
  'capture.c',
  'merge.c',
  'reader.c',
  'ring.c',
  'sampling.c',
  'stream.c',
)
