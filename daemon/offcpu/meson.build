daemon_sources += files(
  'proc_stack.c',
  'state_times.c',
  'switches.c',
  'wall_time.c',
)
