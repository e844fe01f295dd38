common_sources += files(
  'differential.c',
  'flame.c',
  'graph.c',
  'html.c',
  'stacks.c',
  'svg.c',
)
common_sources += embed.process(
  'page/changes.js',
  'page/colours.js',
  'page/data.js',
  'page/graph.js',
  'page/main.js',
  'page/page.css',
  'page/page.html',
  'page/panels.js',
  'page/strip.js',
  'page/units.js',
  'page/views.js',
)
