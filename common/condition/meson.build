common_sources += files(
  'condition.c',
  'signals.c',
)
