common_sources += files(
  'core_events.c',
  'frame_filter.c',
  'metadata_merge.c',
  'profile.c',
  'profile_merge.c',
  'unmatched.c',
)
