common_sources += files(
  'code_lookup.c',
  'debug_details.c',
  'debug_lookup.c',
  'folded_frames.c',
  'symbolize.c',
)
