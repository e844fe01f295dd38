daemon_sources += files(
  'feed.c',
  'kernel_code.c',
  'modules.c',
  'other_stacks.c',
  'process_memory.c',
  'programs.c',
  'recorder.c',
  'recording.c',
  'roots.c',
  'sample_stacks.c',
  'scribe.c',
  'wall_spans.c',
)
