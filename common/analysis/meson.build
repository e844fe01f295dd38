common_sources += files(
  'noise.c',
  'peaks.c',
  'recurrence.c',
  'wait_words.c',
)
