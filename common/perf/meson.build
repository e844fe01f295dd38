common_sources += files(
  'cpus.c',
  'events.c',
  'generic.c',
  'pmu.c',
  'sysfs.c',
  'tracepoints.c',
  'record.c',
)
