common_sources += files(
  'allocators.c',
  'go_profile.c',
  'returns.c',
  'slowdown.c',
)
