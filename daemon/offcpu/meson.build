daemon_sources += files(
  'proc_stack.c',
  'state_times.c',
  'wall_time.c',
)
