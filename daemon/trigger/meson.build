daemon_sources += files(
  'alarm.c',
  'finding_checks.c',
  'findings.c',
  'lane.c',
  'memory_level.c',
  'metric.c',
  'pressure.c',
  'snapshot_store.c',
  'snapshot_writer.c',
  'trigger_eval.c',
  'trigger_list.c',
  'triggers.c',
)
