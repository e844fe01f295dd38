daemon_sources += files(
  'counter_attribution.c',
  'interrupt_code.c',
  'perf_source.c',
  'period_levels.c',
  'rate_limit.c',
  'records.c',
  'ring.c',
  'running_task.c',
  'stream.c',
  'stream_spec.c',
  'timer_periods.c',
)
