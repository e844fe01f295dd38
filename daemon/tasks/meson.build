daemon_sources += files(
  'activity.c',
  'announce.c',
  'cgroups.c',
  'near_containers.c',
  'proc_reconcile.c',
  'proc_scan.c',
  'process_sizes.c',
  'selector.c',
  'task_table.c',
  'thread_map.c',
)
