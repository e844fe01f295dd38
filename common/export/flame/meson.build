common_sources += files(
  'differential.c',
  'flame.c',
  'graph.c',
  'html.c',
  'stacks.c',
  'svg.c',
)
