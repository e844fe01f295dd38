common_sources += files(
  'debug_details.c',
  'debug_lookup.c',
  'folded_frames.c',
  'symbolize.c',
)
