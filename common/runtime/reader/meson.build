common_sources += files(
  'decoding.c',
  'runtime_file.c',
  'runtimes.c',
)
