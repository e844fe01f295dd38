common_sources += files(
  'call_sites.c',
  'code.c',
  'frame_probe.c',
  'function.c',
  'heap.c',
  'layout.c',
  'script.c',
  'source_index.c',
  'v8.c',
  'walk.c',
)
