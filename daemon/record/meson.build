daemon_sources += files(
  'kernel_code.c',
  'modules.c',
  'other_stacks.c',
  'process_memory.c',
  'programs.c',
  'record_queue.c',
  'recorder.c',
  'recording.c',
  'sample_processor.c',
  'sample_stacks.c',
  'stack_bounds.c',
  'wall_spans.c',
)
