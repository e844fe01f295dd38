common_sources += files(
  'noise.c',
  'peaks.c',
  'wait_words.c',
)
