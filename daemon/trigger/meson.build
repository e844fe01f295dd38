daemon_sources += files(
  'alarm.c',
  'metric.c',
  'pressure.c',
  'snapshot_store.c',
  'snapshot_writer.c',
  'trigger_eval.c',
  'trigger_list.c',
  'triggers.c',
)
