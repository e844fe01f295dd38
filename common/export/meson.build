common_sources += files(
  'output.c',
  'problems.c',
  'stack_tree.c',
)
