common_sources += files(
  'allocators.c',
  'core_events.c',
  'frame_filter.c',
  'interpreters.c',
  'metadata_merge.c',
  'namesakes.c',
  'profile.c',
  'profile_merge.c',
  'reduce.c',
  'unmatched.c',
)
