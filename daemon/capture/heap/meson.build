daemon_sources += files(
  'go_poller.c',
  'heap_process.c',
  'heap_source.c',
  'heap_status.c',
  'process_probes.c',
  'sample_rate.c',
)
