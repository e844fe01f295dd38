common_sources += files(
  'folded.c',
  'formats.c',
  'jsonl.c',
  'listing.c',
  'pprof.c',
  'protobuf.c',
  'script.c',
)
