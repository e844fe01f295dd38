common_sources += files(
  'folded.c',
  'formats.c',
  'output.c',
  'problems.c',
  'reply_common.c',
  'reply_report.c',
  'reply_stat.c',
  'reply_summary.c',
  'snapshot_debug.c',
  'snapshot_file.c',
  'stack_tree.c',
)
subdir('flame')
