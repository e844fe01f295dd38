common_sources += files(
  'record.c',
)
