common_sources += files(
  'gzip.c',
  'output.c',
  'problems.c',
  'stack_tree.c',
)
