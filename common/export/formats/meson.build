common_sources += files(
  'dictionary.c',
  'folded.c',
  'formats.c',
  'jsonl.c',
  'listing.c',
  'otlp.c',
  'otlp_resource.c',
  'pprof.c',
  'protobuf.c',
  'script.c',
)
