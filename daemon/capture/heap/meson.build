daemon_sources += files(
  'go_poller.c',
  'heap_source.c',
  'process_probes.c',
  'sample_rate.c',
)
