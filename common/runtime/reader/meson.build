common_sources += files(
  'decoding.c',
  'go_heap.c',
  'runtime_file.c',
  'runtimes.c',
)
