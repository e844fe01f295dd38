common_sources += files(
  'noise.c',
  'peaks.c',
)
