common_sources += files(
  'output.c',
  'problems.c',
  'reply_calls.c',
  'reply_common.c',
  'reply_diff.c',
  'reply_report.c',
  'reply_stat.c',
  'reply_summary.c',
  'snapshot_debug.c',
  'reply_timeline.c',
  'snapshot_file.c',
  'snapshot_import.c',
  'stack_tree.c',
)
subdir('flame')
subdir('formats')
