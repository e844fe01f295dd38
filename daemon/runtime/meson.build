daemon_sources += files(
  'eviction.c',
  'loaded.c',
  'perf_map.c',
  'perf_map_open.c',
  'perf_map_tail.c',
  'reader_main.c',
  'runtime_open.c',
  'runtime_reader.c',
)
