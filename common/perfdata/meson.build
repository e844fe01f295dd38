common_sources += files(
  'event_name.c',
  'file.c',
  'header.c',
  'index.c',
  'map.c',
  'regions.c',
  'stream.c',
)
