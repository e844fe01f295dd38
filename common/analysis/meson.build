common_sources += files(
  'finding_kinds.c',
  'noise.c',
  'peaks.c',
  'recurrence.c',
  'wait_words.c',
)
