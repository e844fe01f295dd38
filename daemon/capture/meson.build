daemon_sources += files(
  'capture.c',
  'capture_start.c',
  'capture_status.c',
  'count_plan.c',
  'merge.c',
  'netlink_source.c',
  'priority.c',
  'reader.c',
  'sample_losses.c',
  'stack_reader.c',
  'switch_cost.c',
)

subdir('perf')
subdir('bpf')
subdir('heap')
