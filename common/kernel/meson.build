common_sources += files(
  'cpus.c',
  'event_attr.c',
  'event_list.c',
  'events.c',
  'features.c',
  'generic_events.c',
  'host_checks.c',
  'pmu.c',
  'proc_connector.c',
  'record.c',
  'sysfs.c',
  'tracepoints.c',
)
