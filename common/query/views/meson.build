common_sources += files(
  'call_tree.c',
  'diff.c',
  'diff_matching.c',
  'histogram.c',
  'keys.c',
  'ranks.c',
  'stat.c',
  'stat_rows.c',
  'timeline.c',
)
