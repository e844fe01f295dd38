common_sources += files(
  'activities.c',
  'call_tree.c',
  'diff.c',
  'diff_matching.c',
  'histogram.c',
  'keys.c',
  'ranks.c',
  'stat.c',
  'stat_rows.c',
  'timeline.c',
  'wait_sites.c',
  'wakers.c',
)
