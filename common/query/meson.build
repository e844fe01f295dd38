common_sources += files(
  'call_tree.c',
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
