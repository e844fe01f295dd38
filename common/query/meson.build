common_sources += files(
  'blocks.c',
  'call_tree.c',
  'cells.c',
  'facts.c',
  'histogram.c',
  'input.c',
  'keys.c',
  'naming.c',
  'profile.c',
  'query.c',
  'scan.c',
  'stored.c',
)
